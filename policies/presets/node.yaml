# Node from a version manager, with your global packages and test browsers.
# Stores, and what is installed globally, are kept between calls.
preset:
  name: node
  kind: toolchain
  description: Node, Bun and Deno, with their stores and test browsers
  parameters:
    - {name: nvm, type: directory, env: NVM_DIR, default: ~/.nvm}
    - {name: fnm, type: directory, env: FNM_DIR, default: ~/.local/share/fnm}
    - {name: volta, type: directory, env: VOLTA_HOME, default: ~/.volta}
    - {name: prefix, type: directory, env: NPM_CONFIG_PREFIX, default: ~/.npm-global}
    - {name: pnpm, type: directory, env: PNPM_HOME, default: ~/.local/share/pnpm}
    - {name: bun, type: directory, env: BUN_INSTALL, default: ~/.bun}
    - {name: user_cache, type: directory, env: XDG_CACHE_HOME, default: ~/.cache}
    - {name: playwright, type: directory, env: PLAYWRIGHT_BROWSERS_PATH}
    - {name: cypress, type: directory, env: CYPRESS_CACHE_FOLDER}
    - {name: puppeteer, type: directory, env: PUPPETEER_CACHE_DIR}
presets: [user-tools]
filesystem_policy:
  read_only: ["${nvm}", "${fnm}", "${volta}", ~/.nodenv, "${pnpm}", "${user_cache}/node/corepack",
    # Only the programs, as an npmrc beside them may hold tokens.
    "${prefix}/bin", "${prefix}/lib/node_modules", ~/.local/lib/node_modules, ~/.yarn/bin, ~/.config/yarn/global/node_modules,
    "${bun}/bin", "${bun}/install/global/node_modules", ~/.deno/bin,
    "${playwright}", "${user_cache}/ms-playwright", "${cypress}", "${user_cache}/Cypress", "${puppeteer}", ~/.cache/puppeteer]
environment:
  pass: [NODENV_VERSION, PLAYWRIGHT_BROWSERS_PATH, CYPRESS_CACHE_FOLDER, PUPPETEER_CACHE_DIR]
  set:
    NVM_DIR: "${nvm}"
    FNM_DIR: "${fnm}"
    VOLTA_HOME: "${volta}"
    npm_config_cache: "${cache}/npm"
    npm_config_prefix: "${cache}/npm-global"
    PNPM_HOME: "${cache}/pnpm"
    pnpm_config_store_dir: "${cache}/pnpm/store"
    # Otherwise pnpm 12 keeps its locks under one name in /tmp, which only the first workdir could use.
    XDG_RUNTIME_DIR: "${cache}"
    YARN_CACHE_FOLDER: "${cache}/yarn"
    COREPACK_HOME: "${cache}/corepack"
    BUN_INSTALL: "${cache}/bun"
    DENO_INSTALL_ROOT: "${cache}/deno"
    # Otherwise npm goes online by itself. `npm audit` still works.
    npm_config_update_notifier: "false"
    npm_config_audit: "false"
    npm_config_fund: "false"
  # pnpm 11 moved its programs into bin.
  path: ["${cache}/npm-global/bin", "${cache}/pnpm", "${cache}/pnpm/bin", "${cache}/bun/bin", "${cache}/deno/bin"]
