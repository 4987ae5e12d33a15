/* How to get from a frame at one address to its caller, in a form small enough to cache. */
#pragma once

#include "agent/unwind/machine.h"

enum rule_kind {
	RULE_NONE,	  /* only the frame pointer can help */
	RULE_SIMPLE,	  /* the fields below say it all */
	RULE_COMPLEX,	  /* its unwind entry must be evaluated each time */
	RULE_SIGNAL,	  /* a trampoline: the interrupted frame's registers are on the stack */
	RULE_ROOT,	  /* the entry of a program or thread */
	RULE_RUNTIME,	  /* the language runtime that generated the code makes the step */
	RULE_OTHER_STACK, /* its callers are on a stack that nothing in a sample leads to */
};

enum rule_slot { SLOT_RETURN, SLOT_FP, SLOT_BASE, SLOTS };

#define SLOT_UNCHANGED INT16_MAX
#define SLOT_LOST INT16_MIN

struct rule {
	/* The canonical frame address, which is the caller's stack pointer. */
	int32_t cfa_offset;
	uint8_t cfa_register;
	uint8_t kind : 4;
	bool framed : 1;   /* the frame pointer points at this frame's own record */
	bool inferred : 1; /* from the code, not from a table: what it yields must be checked */
	bool is_preemptible : 1; /* Go's runtime can make it call another function at any
				    instruction */
	bool in_body : 1; /* a table gives it a frame and more code after it, as at a usual call */
	/* Where the caller's registers are, in words from that address. */
	int16_t slots[SLOTS];
};

static inline unsigned rule_slot_register(enum rule_slot slot)
{
	return slot == SLOT_RETURN ? REGISTER_RETURN
	       : slot == SLOT_FP   ? REGISTER_FP
				   : REGISTER_BASE;
}

/* A rule by which no register is saved. */
static inline struct rule rule_simple(unsigned cfa_register, int32_t cfa_offset)
{
	return (struct rule){ .kind = RULE_SIMPLE,
			      .cfa_register = cfa_register,
			      .cfa_offset = cfa_offset,
			      .slots = { SLOT_UNCHANGED, SLOT_UNCHANGED, SLOT_UNCHANGED } };
}

/* False if `offset` bytes from the canonical frame address cannot be said in a slot. */
static inline bool rule_set_slot(struct rule *rule, enum rule_slot slot, int64_t offset)
{
	if (offset % 8 || offset / 8 <= SLOT_LOST || offset / 8 >= SLOT_UNCHANGED)
		return false;
	rule->slots[slot] = (int16_t)(offset / 8);
	return true;
}
