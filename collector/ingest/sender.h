/* The labels of a process that pushes profiles, in Tally's spelling. */
#pragma once

#include "collector/store/labels.h"
#include "tally/base/error.h"
#include "tally/base/units.h"

#define SENDER_HOST "host"

typedef struct Sender {
	GTree *labels;
	uint64_t hash;	  /* of all that it was given, in any order */
	size_t n_dropped; /* labels past the limit */
} Sender;

Sender sender_new(void);
void sender_clear(Sender *sender);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Sender, sender_clear)

/*
 * Adds or replaces a label. "k8s.pod" becomes "k8s_pod", and a name that Tally keeps for itself
 * gets "exported_" before it. Those that start with "__", and those of sender_unbounded, are left
 * out.
 */
void sender_add_label(Sender *sender, const char *name, const char *value);
/* NULL if it has none of that name. */
const char *sender_label(const Sender *sender, const char *name);

/* Labels with a new value for each request or span. NULL-terminated. */
extern const char *const sender_unbounded[];
