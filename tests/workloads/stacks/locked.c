/*
 * Holds its own mmap_lock for as long as a file system hangs, and works meanwhile.
 *
 * It dirties a shared mapping of FILE, prints a line, and unmaps it after reading a line. FUSE then
 * writes the page back under the lock, and a second thread queues behind that to shut readers out.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

#define PAGE 4096

FRAME void *work(void *unused)
{
	for (;;)
		sink = sink * sink + 1;
	return unused;
}

static void *keep_mapping(void *unused)
{
	for (;;) {
		munmap(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), PAGE);
		usleep(10000);
	}
	return unused;
}

int main(int argc, char **argv)
{
	int fd = argc == 2 ? open(argv[1], O_RDWR | O_CREAT, 0644) : -1;
	pthread_t thread;

	if (fd < 0 || ftruncate(fd, PAGE) != 0)
		return EXIT_FAILURE;
	char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	page[0] = 1;
	pthread_create(&thread, NULL, work, NULL);
	pthread_create(&thread, NULL, keep_mapping, NULL);
	puts("ready");
	fflush(stdout);
	getchar();
	munmap(page, PAGE);
	pause();
	return EXIT_SUCCESS;
}
