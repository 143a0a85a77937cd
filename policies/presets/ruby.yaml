# Ruby from rbenv, RVM or chruby, with your gems. New gems are kept between calls.
preset:
  name: ruby
  kind: toolchain
  description: Ruby, with a place for the gems of RubyGems and Bundler
  parameters:
    - {name: rbenv, type: directory, env: RBENV_ROOT, default: ~/.rbenv}
    - {name: gems, type: directory, env: GEM_HOME}
    - {name: user_data, type: directory, env: XDG_DATA_HOME, default: ~/.local/share}
presets: [user-tools]
filesystem_policy:
  # Only the gems, as RubyGems keeps its credentials beside them.
  read_only: ["${rbenv}", ~/.rubies, ~/.rvm/rubies, ~/.rvm/gems, ~/.gem/ruby, "${user_data}/gem/ruby",
    "${gems}/bin", "${gems}/gems", "${gems}/specifications", "${gems}/extensions", "${gems}/plugins", "${gems}/bundler",
    # Where Debian keeps the gems of all users.
    /var/lib/gems]
environment:
  pass: [RBENV_VERSION, GEM_PATH]
  set:
    RBENV_ROOT: "${rbenv}"
    GEM_HOME: "${cache}/gem"
    GEM_SPEC_CACHE: "${cache}/gem-specs"
    BUNDLE_USER_CACHE: "${cache}/bundler"
  path: ["${cache}/gem/bin"]
