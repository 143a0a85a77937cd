# Environment files and private keys in the workdir are hidden.
preset:
  name: protect-secrets
  kind: protection
  description: As git, and hides .env files and private keys in the workdir
presets: [git]
protect:
  hidden:
    # Not every .env.*, as projects commit .env.example.
    - "**/{.env,.envrc,.env.local,.env.*.local,.env.{dev,development,test,staging,prod,production}}"
    - "**/id_{rsa,dsa,ecdsa,ed25519,ecdsa_sk,ed25519_sk}"
    # Not every *.pem, as pip and others keep certificate authorities in one.
    - "**/{*.key,*.p12,*.pfx,key.pem,privkey.pem,*[-_.]key.pem}"
    - "**/{.ssh,.aws,.gnupg,.netrc,.git-credentials,.pypirc}"
