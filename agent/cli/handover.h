/* Handing a recording to a collector, for `record` and `report`. */
#pragma once

#include "agent/uplink/client.h"
#include "tally/wire/batch.h"

struct handover_settings {
	char *collector, *token_file, *ca_file, *capture, *host;
	GStrv labels;
};

/* clang-format off */
/* `base` is the offset of a struct handover_settings in the command's settings. */
#define HANDOVER_AT(base, field) ((base) + offsetof(struct handover_settings, field))
#define HANDOVER_OPTIONS(base) \
	{ "collector", 0, OPTION_TEXT, HANDOVER_AT(base, collector), NULL, "URL", \
	  "Send it to this collector" }, \
	{ "collector-token-file", 0, OPTION_TEXT, HANDOVER_AT(base, token_file), NULL, "FILE", \
	  "The collector's ingest token" }, \
	{ "collector-ca-file", 0, OPTION_TEXT, HANDOVER_AT(base, ca_file), NULL, "FILE", \
	  "Trust this authority for the collector's certificate" }, \
	{ "capture", 0, OPTION_TEXT, HANDOVER_AT(base, capture), NULL, "NAME", \
	  "Its name at a collector; by default a new one" }, \
	{ "host", 0, OPTION_TEXT, HANDOVER_AT(base, host), NULL, "NAME", \
	  "The host that it is from" }, \
	{ "label", 0, OPTION_LIST, HANDOVER_AT(base, labels), NULL, "K=V", \
	  "Add a label; may be repeated" }
/* clang-format on */

typedef struct Handover Handover;

/* Checks the settings, and connects to nothing yet. With no collector the rest do nothing. */
Handover *handover_new(const struct handover_settings *settings, GError **error);
void handover_free(Handover *handover);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Handover, handover_free)

/* Gives `keep` each batch that the collector does not take, as a recording, with the reason. */
typedef void (*handover_keep_fn)(void *context, GBytes *recording, const GError *reason);
void handover_keep_unsent(Handover *handover, handover_keep_fn keep, void *context);

/* May send what it holds. A failure is reported by handover_send(). */
void handover_add(Handover *handover, const TallyBatch *batch);
/* Sends the rest, prints the address of its profile, and adds that to `result` as "url". */
bool handover_send(Handover *handover, json_t *result, GError **error);
