/* The tables that map bytecode and machine code to places in a script. */
#pragma once

#include "tally/base/cursor.h"

struct position {
	int32_t offset;	  /* in the script; -1 if it is not known */
	int32_t inlining; /* the number of the inlined call that it is in, or -1 */
};

struct position position_unpack(uint64_t packed);
/* That of the last entry at or before an offset in the code. */
struct position positions_find(struct cursor table, uint64_t code_offset);
