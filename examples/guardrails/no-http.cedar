@id("no-http") @reason("Requests are turned off.")
forbid (principal, action == Action::"http", resource);
