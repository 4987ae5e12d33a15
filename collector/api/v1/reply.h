/* Sends a query's answer, with its verdict and findings in headers for formats that lack room. */
#pragma once

#include "tally/http/http.h"

/* Takes `body`, which is `answer` in some format. */
void reply_rendered(TallyRequest *request, const json_t *answer, const char *content_type,
		    GBytes *body);
/* As JSON. Takes `answer`, and is false if that is NULL. */
bool reply_answer(TallyRequest *request, json_t *answer);
