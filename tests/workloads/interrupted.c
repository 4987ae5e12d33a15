/*
 * interrupted SECONDS: for each line of its input, reads the clock without pause for that long, and
 * prints the share of the time that brief interruptions took from it. Longer gaps are the turns of
 * other tasks or of a hypervisor's other guests, and count as no time at all. It sits on a deep
 * stack, so that each sample copies as much as a sample ever does.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define LEAST_GAP_NS 1000
#define MOST_GAP_NS 500000

static long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static double share_taken(long length_ns)
{
	long passed_ns = 0, taken_ns = 0;

	for (long last = now_ns(); passed_ns <= length_ns;) {
		long gap_ns = now_ns() - last;

		last += gap_ns;
		if (gap_ns > MOST_GAP_NS)
			continue;
		passed_ns += gap_ns;
		taken_ns += gap_ns > LEAST_GAP_NS ? gap_ns : 0;
	}
	return (double)taken_ns / (double)passed_ns;
}

int main(int argc, char **argv)
{
	char depth[64 * 1024];
	long length_ns = argc > 1 ? (long)(strtod(argv[1], NULL) * 1e9) : 0;

	explicit_bzero(depth, sizeof(depth));
	while (fgets(depth, sizeof(depth), stdin)) {
		printf("%f\n", share_taken(length_ns));
		fflush(stdout);
	}
	return 0;
}
