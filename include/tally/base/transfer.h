/* A libcurl handle whose requests another thread can interrupt. Otherwise one thread at a time. */
#pragma once

#include "tally/base/curl.h"
#include "tally/base/error.h"

typedef struct TallyTransfer {
	CURL *easy;   /* set up by the rules of curl.h. The caller adds each request's options */
	CURLM *multi; /* its wait, unlike curl_easy_perform()'s, can be interrupted */
	int interrupted;
	char problem[CURL_ERROR_SIZE];
} TallyTransfer;

TallyTransfer *tally_transfer_new(const char *ca_file, GError **error);
void tally_transfer_free(TallyTransfer *transfer);

/* Makes the request. CURLE_ABORTED_BY_CALLBACK if it was interrupted. */
CURLcode tally_transfer_run(TallyTransfer *transfer);
/* Why the last request ended with that result. */
const char *tally_transfer_problem(const TallyTransfer *transfer, CURLcode result);
/* From any thread: ends the request under way, or else the next. */
void tally_transfer_interrupt(TallyTransfer *transfer);
