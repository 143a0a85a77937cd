# Python from pyenv, uv or conda, with the tools that you installed by pip, pipx
# or uv. Caches, and what is installed for the user, are kept between calls.
preset:
  name: python
  kind: toolchain
  description: Python, with the tools and caches of pip, pipx, uv and Poetry
  parameters:
    - {name: pyenv, type: directory, env: PYENV_ROOT, default: ~/.pyenv}
    - {name: conda, type: directory, env: CONDA_PREFIX}
    - {name: pipx, type: directory, env: PIPX_HOME, default: ~/.local/pipx}
    - {name: user_data, type: directory, env: XDG_DATA_HOME, default: ~/.local/share}
    - {name: user_cache, type: directory, env: XDG_CACHE_HOME, default: ~/.cache}
    - {name: playwright, type: directory, env: PLAYWRIGHT_BROWSERS_PATH}
presets: [user-tools]
filesystem_policy:
  # Only the programs, as uv and Poetry keep credentials beside them.
  read_only: ["${pyenv}", "${conda}", ~/.local/lib, "${user_data}/uv/python", "${user_data}/uv/tools",
    "${pipx}/venvs", "${pipx}/shared", "${user_data}/pipx/venvs", "${user_data}/pipx/shared",
    "${user_data}/pypoetry/venv", "${user_data}/pdm/venv", "${playwright}", "${user_cache}/ms-playwright"]
environment:
  pass: [PYENV_VERSION, VIRTUAL_ENV, CONDA_PREFIX, PLAYWRIGHT_BROWSERS_PATH]
  set:
    PYENV_ROOT: "${pyenv}"
    PIP_CACHE_DIR: "${cache}/pip"
    UV_CACHE_DIR: "${cache}/uv"
    PYTHONUSERBASE: "${cache}/home/.local"
    PIPX_HOME: "${cache}/pipx"
    PIPX_BIN_DIR: "${cache}/home/.local/bin"
    # Otherwise pip goes online by itself.
    PIP_DISABLE_PIP_VERSION_CHECK: "1"
