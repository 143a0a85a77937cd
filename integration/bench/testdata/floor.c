// The least that any supervisor must do to explain a refused read: trap each
// openat, read its path, look that up, and let the call go on. It enforces
// nothing, and is here so that the table shows the floor beside sandboxd.
//
//   floor COMMAND...
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

// From Linux 6.6, and so missing from older headers.
#define SET_FLAGS _IOW('!', 4, __u64)
#define SYNC_WAKE_UP 1UL

static int listener;

static void need(int ok, const char *what) {
	if (!ok) {
		perror(what);
		exit(125);
	}
}

// look_up resolves the call's path from the caller's own directory.
static void look_up(const struct seccomp_notif *call) {
	char path[PATH_MAX], full[PATH_MAX + 64];
	struct iovec ours = {path, sizeof path - 1};
	struct iovec theirs = {(void *)call->data.args[1], 256};
	ssize_t length = process_vm_readv(call->pid, &ours, 1, &theirs, 1, 0);
	if (length <= 0)
		return;
	path[length] = 0;

	int dir = call->data.args[0];
	if (path[0] == '/')
		snprintf(full, sizeof full, "%s", path);
	else if (dir == AT_FDCWD)
		snprintf(full, sizeof full, "/proc/%u/cwd/%s", call->pid, path);
	else
		snprintf(full, sizeof full, "/proc/%u/fd/%d/%s", call->pid, dir, path);
	int found = open(full, O_PATH);
	if (found >= 0)
		close(found);
}

static void *answer(void *unused) {
	for (;;) {
		struct seccomp_notif call = {0};
		if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0)
			continue;
		look_up(&call);
		struct seccomp_notif_resp reply = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
		ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
	}
	return unused;
}

// start runs on a thread of its own, which alone takes the filter and hands it to the command.
static void *start(void *argv) {
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = {sizeof rules / sizeof rules[0], rules};
	need(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "no_new_privs");
	listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
	need(listener >= 0, "seccomp");
	ioctl(listener, SET_FLAGS, SYNC_WAKE_UP);

	pid_t child = fork();
	need(child >= 0, "fork");
	if (child == 0) {
		execvp(*(char **)argv, argv);
		need(0, "exec");
	}
	return NULL;
}

int main(int argc, char **argv) {
	errno = EINVAL;
	need(argc > 1, "floor COMMAND...");
	pthread_t thread;
	need(pthread_create(&thread, NULL, start, argv + 1) == 0, "pthread_create");
	pthread_join(thread, NULL);
	need(pthread_create(&thread, NULL, answer, NULL) == 0, "pthread_create");

	int status;
	need(wait(&status) > 0, "wait");
	_exit(WIFEXITED(status) ? WEXITSTATUS(status) : 125);
}
