# Git signs, and ssh logs in, through the caller's agent. The private keys stay
# out of reach, and a host still needs its own network rule.
preset:
  name: ssh-agent
  kind: protection
  description: Signs and logs in through your SSH agent, without the private keys
sockets:
  ssh_agent: true
