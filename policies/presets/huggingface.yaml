# Download from Hugging Face. Only requests that read pass, so nothing is uploaded.
preset:
  name: huggingface
  kind: source
  description: Download models and data sets, never upload
  parameters:
    - {name: endpoint, type: url, env: HF_ENDPOINT, default: "https://huggingface.co"}
    - {name: files, type: url, default: "https://**.hf.co", default_with: endpoint}
    - {name: binary, type: program, default: "/**"}
network_policies:
  huggingface:
    binaries: [{path: "${binary}"}]
    endpoints:
      - host: "${endpoint.host}"
        port: "${endpoint.port}"
        protocol: rest
        enforcement: enforce
        # The Python client escapes a revision such as refs/pr/1, and a file's path in a listing.
        allow_encoded_slash: true
        path: "/**"
        rules:
          - allow: {method: GET, path: "/**"}
          - allow: {method: OPTIONS, path: "/**"}
          # It only reads the sizes and hashes of files. Older repositories have no owner.
          - allow: {method: POST, path: "${endpoint.path}/api/*/*/*/paths-info/*"}
          - allow: {method: POST, path: "${endpoint.path}/api/*/*/paths-info/*"}
        deny_rules:
          # With its slashes decoded, this could be a commit to a branch called paths-info/x.
          - {method: POST, path: "${endpoint.path}/api/*/*/*/*/paths-info/**"}
      - host: "${files.host}"
        port: "${files.port}"
        protocol: rest
        enforcement: enforce
        access: read-only
        allow_encoded_slash: true
        path: "/**"
environment:
  set:
    HF_ENDPOINT: "${endpoint}"
    HF_HOME: "${cache}/huggingface"
    HF_HUB_DISABLE_TELEMETRY: "1"
