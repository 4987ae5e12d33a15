/* paced ROUNDS PERIOD_NS LOOPS: on each beat of an absolute timer, loops LOOPS times. */
#include <stdlib.h>
#include <time.h>

#define NS_PER_S 1000000000

int main(int argc, char **argv)
{
	struct timespec beat;

	if (argc != 4)
		return 2;
	clock_gettime(CLOCK_MONOTONIC, &beat);
	for (long rounds = atol(argv[1]); rounds; rounds--) {
		for (long loops = atol(argv[3]); loops; loops--)
			__asm__ volatile("" : "+r"(loops));
		beat.tv_nsec += atol(argv[2]);
		beat.tv_sec += beat.tv_nsec / NS_PER_S;
		beat.tv_nsec %= NS_PER_S;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &beat, NULL);
	}
	return 0;
}
