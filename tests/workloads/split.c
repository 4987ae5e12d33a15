/* Spends 75% of its CPU time in three_quarters() and 25% in one_quarter(): split CPU_SECONDS. */
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

static volatile uint64_t sink;

/* Both run the same chain of multiplications, whose speed no alignment or predictor can change. */
static inline __attribute__((always_inline)) void spin(uint64_t rounds)
{
	uint64_t x = sink | 1;

	while (rounds--)
		x = x * x + 1;
	sink = x;
}

__attribute__((noinline)) static void three_quarters(uint64_t rounds)
{
	spin(3 * rounds);
}

__attribute__((noinline)) static void one_quarter(uint64_t rounds)
{
	spin(rounds);
}

int main(int argc, char **argv)
{
	double seconds = argc > 1 ? strtod(argv[1], NULL) : 1;

	/* Turns of uneven length cannot fall into step with a sampling timer. */
	for (uint64_t turn = 0; (double)clock() < seconds * CLOCKS_PER_SEC; turn++) {
		uint64_t rounds = 100000 + turn * 61803 % 100000;

		three_quarters(rounds);
		one_quarter(rounds);
	}
	return 0;
}
