/* Spends its time in calls that are inlined two deep. It compiles as C and as C++. */
#include <stdlib.h>

#define INLINE static inline __attribute__((always_inline))

static volatile unsigned long sink;

INLINE void stir(unsigned long value)
{
	sink = sink * 31 + value;
}

INLINE void mix(unsigned long value)
{
	stir(value);
	stir(value >> 3);
}

static __attribute__((noinline)) void churn(unsigned long rounds)
{
	for (unsigned long i = 0; i < rounds; i++)
		mix(i);
}

INLINE void drive(unsigned long rounds)
{
	churn(rounds);
	sink = sink + 1;
}

void never_called(void);
void never_called(void)
{
	mix(sink);
}

int main(int argc, char **argv)
{
	drive(argc > 1 ? strtoul(argv[1], NULL, 10) : 1);
	return 0;
}
