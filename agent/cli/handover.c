#include "agent/cli/handover.h"

#include <stdio.h>

#include "agent/uplink/upload.h"
#include "tally/wire/order.h"

/* A long recording is sent in parts of this size, so that it does not grow in memory. */
#define PART_BYTES (4 * MIB)
/* And this often, so that one which is killed loses little. */
#define PART_NS (30 * NS_PER_S)

struct Handover {
	Client *client;
	GPtrArray *unsent; /* of GBytes, one for each batch */
	size_t unsent_bytes;
	int64_t sent_ns;
	GError *failure; /* the first */
	bool hopeless;	 /* nothing more is sent */
	handover_keep_fn keep;
	void *keep_context;
	/* What the link selects. */
	char *capture, *event;
	int64_t from_ns, to_ns;
};

/* Added to the always-on samples, a recording would count its host and its CPU time twice. */
static bool check_capture(const char *name, GError **error)
{
	if (g_str_equal(name, TALLY_DEFAULT_CAPTURE))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the capture '%s' is for always-on agents' samples\n"
				  "  give another --capture, or none to have one named for you",
				  name);
	return tally_capture_name_check(name, error);
}

Handover *handover_new(const struct handover_settings *settings, GError **error)
{
	struct client_options options = { settings->collector, settings->token_file,
					  settings->ca_file };
	g_autoptr(Handover) handover = g_new0(Handover, 1);

	handover->unsent = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	handover->sent_ns = tally_monotonic_ns();
	handover->from_ns = INT64_MAX;
	if (settings->capture && !check_capture(settings->capture, error))
		return NULL;
	if (settings->collector && !(handover->client = client_new(&options, error)))
		return NULL;
	return g_steal_pointer(&handover);
}

void handover_free(Handover *handover)
{
	if (!handover)
		return;
	g_clear_pointer(&handover->client, client_free);
	g_ptr_array_unref(handover->unsent);
	g_clear_error(&handover->failure);
	g_free(handover->capture);
	g_free(handover->event);
	g_free(handover);
}

void handover_keep_unsent(Handover *handover, handover_keep_fn keep, void *context)
{
	handover->keep = keep;
	handover->keep_context = context;
}

static void send_part(Handover *handover)
{
	if (!handover->hopeless)
		upload_frames(handover->client, handover->unsent, &handover->hopeless,
			      handover->failure ? NULL : &handover->failure);
	for (unsigned i = 0; handover->keep && i < handover->unsent->len; i++)
		handover->keep(handover->keep_context, handover->unsent->pdata[i],
			       handover->failure);
	g_ptr_array_set_size(handover->unsent, 0);
	handover->unsent_bytes = 0;
	handover->sent_ns = tally_monotonic_ns();
}

void handover_add(Handover *handover, const TallyBatch *batch)
{
	const Tally__Batch *message = batch->message;

	if (!handover->client)
		return;

	GBytes *frame = tally_upload_encode(batch->packed);

	g_ptr_array_add(handover->unsent, frame);
	handover->unsent_bytes += g_bytes_get_size(frame);
	if (!handover->capture)
		handover->capture = g_strdup(tally_str(message->capture));
	for (size_t i = 0; !handover->event && i < message->n_readings; i++)
		if (message->readings[i]->kept)
			handover->event = g_strdup(tally_str(message->readings[i]->event));
	handover->from_ns = MIN(handover->from_ns, message->start_unix_ns);
	handover->to_ns =
		MAX(handover->to_ns, message->start_unix_ns + (int64_t)message->duration_ns);
	if (handover->unsent_bytes >= PART_BYTES || handover->hopeless ||
	    tally_monotonic_ns() - handover->sent_ns >= PART_NS)
		send_part(handover);
}

bool handover_send(Handover *handover, json_t *result, GError **error)
{
	if (!handover->capture)
		return true;
	send_part(handover);
	if (handover->failure) {
		g_propagate_error(error, g_error_copy(handover->failure));
		return false;
	}

	g_autofree char *event = g_uri_escape_string(handover->event ?: "cpu-clock", ":", false);
	g_autofree char *url = g_strdup_printf(
		"%s/v1/profile?capture=%s&event=%s&from=%" G_GINT64_FORMAT "&to=%" G_GINT64_FORMAT,
		client_url(handover->client), handover->capture, event,
		handover->from_ns / NS_PER_S, handover->to_ns / NS_PER_S + 1);

	fprintf(stderr, "sent as capture %s:\n  curl '%s&format=top'\n", handover->capture, url);
	json_object_set_new(result, "url", tally_json_text(url));
	return true;
}
