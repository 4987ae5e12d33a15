/*
 * Tells an audit where the samples with no function name are, so that symbols_missing can name
 * their files. tally_audit_add_batch() does this by itself.
 */
#pragma once

#include "tally/audit/audit.h"

/* The weight of the samples that were taken in a function that its host could not name. */
struct tally_unnamed {
	Tally__FileKind kind;
	const char *file; /* "" if it is in none */
	u128 weight;
	bool named_since; /* by symbols that reached the collector */
};

/* Replaces what the audit knew of such functions. It copies the text. */
void tally_audit_set_unnamed(TallyAudit *audit, const char *event,
			     const struct tally_unnamed *functions, size_t n_functions);
