#include "tally/base/transfer.h"

TallyTransfer *tally_transfer_new(const char *ca_file, GError **error)
{
	TallyTransfer *transfer = g_new(TallyTransfer, 1);

	*transfer = (TallyTransfer){ curl_easy_init(), curl_multi_init() };
	if (!transfer->easy || !transfer->multi) {
		tally_transfer_free(transfer);
		tally_error_set(error, TALLY_ERROR_FAILED, "cannot start libcurl");
		return NULL;
	}
	tally_curl_set_up(transfer->easy, ca_file);
	curl_easy_setopt(transfer->easy, CURLOPT_ERRORBUFFER, transfer->problem);
	return transfer;
}

void tally_transfer_free(TallyTransfer *transfer)
{
	if (!transfer)
		return;
	curl_easy_cleanup(transfer->easy);
	curl_multi_cleanup(transfer->multi);
	g_free(transfer);
}

CURLcode tally_transfer_run(TallyTransfer *transfer)
{
	CURLcode result = CURLE_ABORTED_BY_CALLBACK;
	int running = 0;

	transfer->problem[0] = '\0';
	curl_multi_add_handle(transfer->multi, transfer->easy);
	while (!g_atomic_int_compare_and_exchange(&transfer->interrupted, true, false)) {
		if (curl_multi_perform(transfer->multi, &running) != CURLM_OK || !running) {
			const CURLMsg *done = curl_multi_info_read(transfer->multi, &running);

			result = done ? done->data.result : CURLE_FAILED_INIT;
			break;
		}
		curl_multi_poll(transfer->multi, NULL, 0, INT_MAX, NULL);
	}
	curl_multi_remove_handle(transfer->multi, transfer->easy);
	return result;
}

const char *tally_transfer_problem(const TallyTransfer *transfer, CURLcode result)
{
	return transfer->problem[0] ? transfer->problem : curl_easy_strerror(result);
}

void tally_transfer_interrupt(TallyTransfer *transfer)
{
	g_atomic_int_set(&transfer->interrupted, true);
	curl_multi_wakeup(transfer->multi);
}
