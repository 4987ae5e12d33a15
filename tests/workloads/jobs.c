/*
 * jobs MS FOLDERS...: for each FOLDERS in turn, forks a job that joins those cgroups and uses that
 * much CPU time. FOLDERS is a list with commas, for a job that joins several v1 hierarchies.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void join(const char *folder)
{
	char path[4096];

	snprintf(path, sizeof(path), "%s/cgroup.procs", folder);
	FILE *file = fopen(path, "w");

	if (!file || fputs("0", file) < 0 || fclose(file)) {
		perror(path);
		_exit(1);
	}
}

int main(int argc, char **argv)
{
	clock_t ticks = strtol(argv[1], NULL, 10) * (CLOCKS_PER_SEC / 1000);
	int status = 0;

	for (int i = 2; i < argc && !status; i++) {
		if (fork()) {
			wait(&status);
			continue;
		}
		for (char *folder; (folder = strsep(&argv[i], ","));)
			join(folder);
		while (clock() < ticks)
			for (volatile int step = 0; step < 20000; step++)
				;
		_exit(0);
	}
	return status != 0;
}
