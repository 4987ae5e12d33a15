/* Sends a query's result. Its verdict and findings also go into headers, which any format has. */
#pragma once

#include "collector/query/answer.h"
#include "tally/http/http.h"

/*
 * All return true, so that a handler can chain them. It calls reply_begin() before it writes the
 * body, which limits the memory for JSON, and must then call one of the others, which take `body`.
 * That is NULL if it would be too large.
 */
bool reply_begin(const Answer *answer);
bool reply_bytes(TallyRequest *request, const Answer *answer, const char *content_type,
		 GBytes *body);
bool reply_json(TallyRequest *request, const Answer *answer, json_t *body);

/* For a reply that is sent in another way. */
void reply_add_audit_headers(TallyRequest *request, const TallyAuditResult *audit);

/* The most that a body may take. */
static inline size_t reply_max_bytes(const Answer *answer)
{
	return answer->selection->query.max_bytes / 2;
}
