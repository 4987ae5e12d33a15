/*
 * A host token's scope: a selector with at least one term on `host`. Every term is held against
 * the labels that the sender claims, and a label that it does not claim has the value "".
 */
#pragma once

#include "tally/base/selector.h"
#include "tally/http/http.h"

/* Both are NULL for a caller who may act as any host. */
typedef struct {
	const char *match; /* borrowed from the request */
	TallySelector *selector;
} Scope;

/* Whether `match` can be a scope. */
bool scope_validate(const char *match, GError **error);

bool scope_of_request(const TallyRequest *request, Scope *scope, GError **error);
void scope_clear(Scope *scope);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scope, scope_clear)

/*
 * Fails with DENIED unless the scope has this sender. `labels` maps names to values. A
 * sender whose samples have a label that the scope pins is outside it, since they may have any
 * value.
 */
bool scope_check_labels(const Scope *scope, GHashTable *labels, const char *const *sample_labels,
			GError **error);
/* The same by the terms on `host` alone, for a sender that states no other label. */
bool scope_check_host(const Scope *scope, const char *host, GError **error);
