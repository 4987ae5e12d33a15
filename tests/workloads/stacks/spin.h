/* What the programs with known call chains share. Build them with -fno-optimize-sibling-calls. */
#pragma once

#include <time.h>

#ifndef SPIN_MS
#define SPIN_MS 60
#endif

#define FRAME __attribute__((noinline))

static volatile unsigned long sink;

/* Repeats the statement that follows for SPIN_MS of CPU time, reading the clock now and then. */
#define FOR_A_WHILE                                                                                \
	for (clock_t end = clock() + SPIN_MS * (CLOCKS_PER_SEC / 1000); clock() < end;)            \
		for (int turn = 0; turn < 5000; turn++)
