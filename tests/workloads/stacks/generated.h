/* Machine code for a program to copy and run, as a JIT would. */
#pragma once

#include <stdint.h>

/* Sets up a frame pointer, and counts its argument down. */
#ifdef __x86_64__
static const uint8_t generated[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xcf, 0x75, 0xfc, 0x5d, 0xc3 };
#else
static const uint32_t generated[] = { 0xa9bf7bfd, 0x910003fd, 0x71000400,
				      0x54ffffe1, 0xa8c17bfd, 0xd65f03c0 };
#endif
