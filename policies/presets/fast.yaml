# Reads are enforced by the kernel alone, and so are quick and not explained.
# It does not build on strict, whose share of /tmp only the supervisor can enforce.
preset:
  name: fast
  kind: base
  description: As strict, with quicker reads that are not explained, all of /proc and no /tmp
version: 1
filesystem_policy:
  include_workdir: true
  # The kernel cannot grant a process only its own entry in /proc.
  read_only: [/usr, /bin, /sbin, /lib, /lib32, /lib64, /libx32, /opt, /nix/store, /snap, /proc, /sys/devices/system/cpu]
  # Uid 0 owns shadow and the SSH host keys, and needs no capability to read them.
  read_public: [/etc]
watch: writes
