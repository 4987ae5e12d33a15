/* A library whose one function is called WORK. Builds that differ in that alone look alike. */
#include "spin.h"

FRAME void WORK(void)
{
	FOR_A_WHILE
	sink = sink * sink + 1;
}

void run(void)
{
	WORK();
}
