package advice

// What a place is, as the end of a sentence.
const (
	secret   = "a place for keys or credentials"
	private  = "a settings file that is closed to other users, as those with credentials are"
	startup  = "a shell's start-up file or history"
	trusted  = "something that programs outside the sandbox run or obey"
	settings = "among a user's settings and caches, which programs outside the sandbox obey; the tool has a $HOME of its own"
	kernel   = "a device, or the state of the kernel or of another process"
)

// danger is a class of files that are never granted. Its lists are separated by spaces.
type danger struct {
	what      string
	writeOnly bool
	trees     string // absolute, or under "~/"
	variables string // of the caller, each a list of more trees
	names     string // globs for any one part of a path
}

func dangers() []danger {
	return []danger{
		{what: secret,
			trees: `/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/sudoers /etc/sudoers.d /etc/ssh /etc/ssl/private
				/etc/kubernetes /etc/krb5.keytab /run/secrets /run/credentials /run/user /var/lib/kubelet /var/lib/docker /var/backups
				~/.config/gcloud ~/.config/gh ~/.config/glab-cli ~/.config/hub ~/.config/rclone ~/.config/sops ~/.config/containers
				~/.config/op ~/.config/github-copilot ~/.config/google-chrome ~/.config/chromium ~/.config/BraveSoftware
				~/.config/microsoft-edge ~/.thunderbird ~/.pki ~/.local/share/keyrings ~/.cache/huggingface/token
				~/.cache/huggingface/stored_tokens ~/.m2/settings.xml ~/.gradle/gradle.properties ~/.gitconfig ~/.config/git/config
				~/.pip/pip.conf ~/.config/pip ~/.config/uv ~/.yarnrc ~/.yarnrc.yml ~/.bunfig.toml ~/.condarc ~/.claude.json
				~/.s3cfg ~/.boto ~/.oci ~/.terraformrc`,
			variables: `KUBECONFIG GNUPGHOME DOCKER_CONFIG AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE
				GOOGLE_APPLICATION_CREDENTIALS NETRC PGPASSFILE XAUTHORITY`,
			names: `.ssh .aws .azure .gnupg .kube .docker .mozilla .password-store .netrc .git-credentials .npmrc .pypirc .pgpass
				.my.cnf .vault-token .env .envrc .env.local .env.*.local .env.dev .env.development .env.test .env.staging .env.prod*
				id_rsa id_dsa id_ecdsa id_ed25519 id_*_sk *.key *.p12 *.pfx *.kdbx *.tfstate *key.pem *.keytab *.ppk krb5cc_*
				credentials credentials.json credentials.toml credentials.tfrc.json .credentials.json secrets .secrets
				auth.json oauth_creds.json kubeconfig .Xauthority`},
		{what: startup, trees: "~/.config/fish",
			names: `.bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile .zshrc .zshenv .zprofile .zlogin .zlogout
				.cshrc .tcshrc .kshrc .xprofile .xinitrc .xsession .pam_environment .*_history`},
		{what: kernel, trees: "/dev /proc"},
		{what: kernel, writeOnly: true, trees: "/sys"},
		{what: trusted, writeOnly: true,
			trees: `/bin /boot /etc /lib /lib32 /lib64 /libx32 /nix /opt /run /sbin /snap /usr /var/lib/dpkg /var/spool ~/bin`,
			variables: `PATH PYTHONPATH NODE_PATH LD_LIBRARY_PATH BASH_ENV ZDOTDIR XDG_CONFIG_HOME XDG_DATA_HOME XDG_CACHE_HOME
				XDG_STATE_HOME`,
			names: `.git .hg .gitconfig .githooks .husky .sandboxd .claude .codex .cursor .gemini .mcp.json .vscode .idea .vimrc`},
	}
}

// Globs for the exceptions among the kernel's files: figures about the machine,
// which may be read, and the devices that compute on a GPU.
const (
	machineFigures = `/proc/cgroups /proc/cpuinfo /proc/diskstats /proc/filesystems /proc/loadavg /proc/meminfo /proc/partitions
		/proc/pressure/* /proc/stat /proc/swaps /proc/uptime /proc/version /proc/vmstat /proc/sys/fs/* /proc/sys/fs/inotify/*
		/proc/sys/kernel/osrelease /proc/sys/kernel/pid_max /proc/sys/net/core/* /proc/sys/vm/*`
	computeDevices = `/dev/dri/renderD* /dev/kfd /dev/nvidia[0-9]* /dev/nvidiactl /dev/nvidia-uvm*`
)
