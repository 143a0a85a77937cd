// runaway HOW WORKERS takes memory or starts tasks as fast as it can, and keeps
// a tally of tasks or of 128 KiB steps in the file "tally", which outlives a kill.
// It gives up at a bound, in case nothing stops it.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { STEP = 1 << 17, MOST_STEPS = 16384, SHARED_STEPS = 512, MOST_TASKS = 1000 };

static long *tally;
static const char *how;

static int is(const char *name) { return !strcmp(how, name); }
static int took(long most) { return __atomic_add_fetch(tally, 1, __ATOMIC_RELAXED) < most; }

static char *map(size_t size) { return mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

static void touch(char *step) {
	for (int i = 0; i < STEP; i += 4096) step[i] = 1;
}

static void *allocate(void *unused) {
	// In small steps, so that little is taken and not yet tallied.
	do touch(map(STEP));
	while (took(MOST_STEPS));
	return 0;
}

static void *idle(void *unused) {
	sleep(5);
	return 0;
}

static void fill_files(void) {
	static char zeros[STEP];
	int fd = is("memfd") ? memfd_create("runaway", 0) : -1;
	for (int i = 0; took(MOST_STEPS); i++) {
		if (is("shm")) {
			char name[64];
			sprintf(name, "/dev/shm/runaway-%d-%d", getpid(), i);
			close(fd);
			fd = open(name, O_WRONLY | O_CREAT | O_EXCL, 0600);
		}
		if (write(fd, zeros, STEP) != STEP) exit(1);
	}
}

static void work(char *inherited) {
	if (is("sessions")) setsid();
	if (is("memfd") || is("shm")) fill_files();
	else if (is("copies")) for (int i = 0; i < SHARED_STEPS && took(MOST_STEPS); i++) touch(inherited + i * STEP);
	else allocate(0);
}

int main(int argc, char **argv) {
	int fd = open("tally", O_RDWR), workers = atoi(argv[2]);
	pthread_t thread;
	char *inherited = map(SHARED_STEPS * STEP);
	tally = mmap(0, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	how = argv[1];
	usleep(100000); // so that the watcher has settled
	if (is("copies")) for (int i = 0; i < SHARED_STEPS; i++) touch(inherited + i * STEP), took(MOST_STEPS);

	if (is("fork-loop")) while (took(MOST_TASKS) && fork()) {}
	else if (is("fork-bomb")) while (*tally < MOST_TASKS) { if (fork() > 0) took(MOST_TASKS); }
	else if (is("thread-loop")) while (took(MOST_TASKS)) pthread_create(&thread, 0, idle, 0);
	else if (is("threads")) while (workers--) pthread_create(&thread, 0, allocate, 0);
	else while (workers--) if (!fork()) { work(inherited); break; }
	idle(0);
}
