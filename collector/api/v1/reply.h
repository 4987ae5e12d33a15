/* Sends a query's result. Its verdict and findings also go into headers, which any format has. */
#pragma once

#include "collector/query/answer.h"
#include "tally/http/http.h"

/* Both take `body`, and return true so that a handler can end with them. */
bool reply_bytes(TallyRequest *request, const Answer *answer, const char *content_type,
		 GBytes *body);
bool reply_json(TallyRequest *request, const Answer *answer, json_t *body);
