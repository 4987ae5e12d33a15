/* forest PROCESSES STACKS MS: that many live processes share MS of CPU time among STACKS stacks. */
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define LEVELS 20
#define AT_ONCE 2

static volatile unsigned long sink;

/* Each bit of `path` chooses one of two call sites. */
static __attribute__((noinline)) void descend(unsigned long path, int levels)
{
	if (!levels) {
		for (int i = 0; i < 20000; i++)
			sink++;
	} else if (path & 1) {
		descend(path >> 1, levels - 1);
		sink += 1;
	} else {
		descend(path >> 1, levels - 1);
		sink ^= 2;
	}
}

static void work(unsigned long seed, long stacks, double ms)
{
	while ((double)clock() * 1000 / CLOCKS_PER_SEC < ms) {
		seed = seed * 6364136223846793005UL + 1442695040888963407UL;
		descend((seed >> 33) % stacks, LEVELS);
	}
}

int main(int argc, char **argv)
{
	int done[2], end[2];
	char byte;

	if (argc != 4 || pipe(done) || pipe(end))
		return 2;

	long processes = strtol(argv[1], NULL, 10);

	for (long i = 0; i < processes + AT_ONCE; i++) {
		if (i >= AT_ONCE && read(done[0], &byte, 1) != 1)
			return 1;
		if (i >= processes || fork())
			continue;
		close(end[1]);
		work(i, strtol(argv[2], NULL, 10), strtod(argv[3], NULL) / (double)processes);
		_exit(write(done[1], "", 1) != 1 || read(end[0], &byte, 1));
	}
	close(end[1]);
	while (wait(NULL) > 0)
		;
	return 0;
}
