# Git works in a subdirectory, a linked worktree or a submodule too. Every policy
# protects the hooks and configuration of a repository, the main one's among them.
preset:
  name: git
  kind: protection
  description: Git works in a subdirectory or a linked worktree too, with hooks and configuration protected
filesystem_policy:
  read_write: ["${main_git_dir}"]
protect:
  # These say which checkouts belong to the repository, and so may be granted it.
  read_only: ["${main_git_dir}/worktrees/*/{commondir,gitdir}"]
