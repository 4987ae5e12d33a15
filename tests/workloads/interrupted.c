/*
 * interrupted SECONDS: reads the clock without pause, and prints the share of the time that
 * something else took from it: interrupts, samples and other tasks. It sits on a deep stack, so
 * that each sample copies as much as a sample ever does.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define GAP_NS 1000

static long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

int main(int argc, char **argv)
{
	char depth[64 * 1024];
	long start = now_ns(), last = start, taken = 0;
	long length = argc > 1 ? (long)(strtod(argv[1], NULL) * 1e9) : 0;

	explicit_bzero(depth, sizeof(depth));
	while (last - start <= length) {
		long now = now_ns();

		if (now - last > GAP_NS)
			taken += now - last;
		last = now;
	}
	printf("%f\n", (double)taken / (double)(last - start));
	return 0;
}
