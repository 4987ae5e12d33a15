#include "collector/store/retention.h"

#include <stdatomic.h>

#include "collector/store/clock.h"
#include "collector/store/erasure.h"
#include "collector/store/losses.h"
#include "collector/store/pack.h"
#include "collector/store/rewind.h"
#include "tally/base/varint.h"

#define KIND "retention"
#define KEY "state"
#define SAVE_EVERY_NS                                                                              \
	(30 * NS_PER_S) /* under the least tolerance, or a crash could cause a hold                \
			 */

struct state {
	struct clock_guard guard; /* all zeros if there is no document */
	struct limits limits;
	bool confirmed_in_config; /* the config file had confirm-expiry at the last start */
};

struct Retention {
	Store *store;
	struct state state;
	bool inferred;		      /* the store had no document */
	int64_t stepped_ns, saved_ns; /* monotonic; saved_ns is 0 if a save is due */
	_Atomic int64_t hold_left_ns;
};

static bool save_state(Store *store, const struct state *state, GError **error)
{
	const uint64_t numbers[] = { state->guard.trusted_ns,	     state->guard.pending_ns,
				     state->guard.hold_left_ns,	     state->limits.retention_ns,
				     state->limits.raw_retention_ns, state->limits.max_bytes,
				     state->confirmed_in_config };
	GString *packed = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		tally_varint_append(packed, numbers[i]);

	g_autoptr(GBytes) body = g_string_free_to_bytes(packed);
	return store_put_documents(store, &(struct store_document){ KIND, KEY, body }, 1, error);
}

static bool read_state(void *context, const struct store_document *document, GError **error)
{
	struct cursor bytes = cursor_over(g_bytes_get_data(document->body, NULL),
					  g_bytes_get_size(document->body));
	struct state *state = context;

	state->guard.trusted_ns = cursor_varint(&bytes);
	state->guard.pending_ns = cursor_varint(&bytes);
	state->guard.hold_left_ns = cursor_varint(&bytes);
	state->limits.retention_ns = cursor_varint(&bytes);
	state->limits.raw_retention_ns = cursor_varint(&bytes);
	state->limits.max_bytes = cursor_varint(&bytes);
	state->confirmed_in_config = cursor_varint(&bytes);
	return !bytes.failed || unpack_fail(error, "retention");
}

static bool note_received(void *context, const struct store_span *span, GError **error)
{
	int64_t *latest_ns = context;

	*latest_ns = MAX(*latest_ns, span->received_unix_ns);
	return true;
}

/*
 * For a store with no document. It last ran when its last batch came, or when it last expired
 * single windows, and its horizons show the limits that it had then.
 */
static bool infer_state(Store *store, int64_t now_ns, struct state *state, GError **error)
{
	struct store_status status;
	struct horizons horizons;
	int64_t ran_ns = 0, expired_ns;

	if (!store_horizons(store, &horizons, error) || !store_status(store, &status, error) ||
	    !store_spans(store, &(struct store_query){ 0 }, note_received, &ran_ns, error))
		return false;
	expired_ns = horizons.tier_ns[0];
	if (expired_ns > horizons_oldest(&horizons))
		expired_ns += tiers[0].keep_ns;
	ran_ns = ran_ns ? MAX(ran_ns, MIN(expired_ns, now_ns)) : now_ns;
	state->guard.trusted_ns = ran_ns;
	state->limits = (struct limits){ ran_ns - horizons_oldest(&horizons),
					 ran_ns - horizons.raw_ns, status.used_bytes };
	return true;
}

static bool refuse(const char *erasure, bool confirmation_is_old, GError **error)
{
	return tally_fail(
		error, TALLY_ERROR_INVALID,
		"refusing to start, since %s  nothing was erased; correct the setting, or %s",
		erasure,
		confirmation_is_old
			? "confirm it anew: confirm-expiry was in the config file at the last "
			  "start "
			  "too, so start once without it, or give --confirm-expiry as a flag"
			: "start once with --confirm-expiry");
}

/* Puts the store's options in place of the limits that `state` has. */
static bool take_limits(Store *store, struct state *state, int64_t now_ns, GError **error)
{
	const struct store_options *options = store_options(store);
	struct limits wanted = { options->retention_ns, options->raw_retention_ns,
				 options->max_bytes };
	bool in_config = options->confirmation == CONFIRMED_IN_CONFIG;
	bool is_old = in_config && state->confirmed_in_config;
	g_autoptr(GString) erasure = g_string_new(NULL);
	bool jumped =
		ABS(now_ns - state->guard.trusted_ns) > clock_tolerance_ns(wanted.retention_ns);

	if (!erasure_describe(store, &state->limits, &wanted, now_ns, erasure, error))
		return false;
	/* A wrong clock must not hide what the limits will erase once it is right. */
	if (jumped && !erasure->len &&
	    !erasure_describe(store, &state->limits, &wanted, state->guard.trusted_ns, erasure,
			      error))
		return false;
	if (erasure->len && (options->confirmation == NOT_CONFIRMED || is_old)) {
		if (state->confirmed_in_config && !in_config) {
			state->confirmed_in_config = false;
			save_state(store, state, NULL);
		}
		return refuse(erasure->str, is_old, error);
	}
	if (erasure->len)
		g_message("as confirmed, %s", g_strchomp(erasure->str));
	if (options->clickhouse_url && wanted.retention_ns != state->limits.retention_ns)
		g_message("the retention is %s; among collectors that share a store, the shortest "
			  "applies",
			  tally_duration_text(wanted.retention_ns).text);
	state->limits = wanted;
	state->confirmed_in_config = in_config;
	return true;
}

static void announce_hold(const struct clock_guard *guard, int64_t now_ns)
{
	int64_t jump_ns = now_ns - guard->trusted_ns;

	g_warning(
		"the clock reads %s, which is %s %s than the store last knew it: it has jumped%s. "
		"Expiry is held for %s of running time\n"
		"  if the clock is wrong, set it; to keep older data, raise --retention",
		tally_time_text(align_down(now_ns, NS_PER_S)).text,
		tally_duration_text(ABS(jump_ns)).text, jump_ns > 0 ? "later" : "earlier",
		jump_ns > 0 ? ", or the collector was off" : "",
		tally_duration_text(guard->hold_left_ns).text);
}

Retention *retention_open(Store *store, GError **error)
{
	g_autofree Retention *retention = g_new0(Retention, 1);
	struct state *state = &retention->state;
	int64_t now_ns = tally_unix_ns();

	retention->store = store;
	if (!store_documents(store, KIND, KEY, read_state, state, error))
		return NULL;
	retention->inferred = !state->guard.trusted_ns;
	if ((retention->inferred && !infer_state(store, now_ns, state, error)) ||
	    !take_limits(store, state, now_ns, error))
		return NULL;
	retention->stepped_ns = tally_monotonic_ns();
	return g_steal_pointer(&retention);
}

void retention_close(Retention *retention)
{
	save_state(retention->store, &retention->state, NULL);
	g_free(retention);
}

static struct store_clock read_clock(Retention *retention)
{
	struct clock_guard *guard = &retention->state.guard;
	int64_t monotonic_ns = tally_monotonic_ns(), now_ns = tally_unix_ns();
	struct store_clock clock =
		clock_guard_step(guard, now_ns, monotonic_ns - retention->stepped_ns,
				 clock_tolerance_ns(retention->state.limits.retention_ns));

	retention->stepped_ns = monotonic_ns;
	if (clock.held != (retention->hold_left_ns > 0)) {
		retention->saved_ns = 0;
		if (clock.held)
			announce_hold(guard, now_ns);
		else
			g_message("expiry is no longer held");
	}
	retention->hold_left_ns = guard->hold_left_ns;
	store_doubt_clock(retention->store, clock.held && now_ns < guard->trusted_ns);
	return clock;
}

static bool rewind_store(Retention *retention, int64_t now_ns, GError **error)
{
	g_autoptr(GBytes) loss = loss_pack(&(struct loss){ 0, now_ns });
	bool rewound;

	if (!rewind_horizons(retention->store, now_ns, &rewound, error))
		return false;
	if (!rewound)
		return true;
	g_warning("the store had expired data up to a time that the clock has not reached. "
		  "It now takes batches of the present again");
	/* With no document there was no hold, so the wrong clock took all that the store had. */
	return !retention->inferred ||
	       store_put_documents(retention->store,
				   &(struct store_document){ LOSS_KIND, LOSS_OF_ALL, loss }, 1,
				   error);
}

/* What is done now and then, and at once when something has changed. */
static bool check_in(Retention *retention, int64_t now_ns, GError **error)
{
	struct horizons horizons;

	if (!store_horizons(retention->store, &horizons, error))
		return false;
	if (retention->saved_ns && retention->stepped_ns - retention->saved_ns < SAVE_EVERY_NS &&
	    horizons_oldest(&horizons) <= now_ns)
		return true;
	if (!rewind_store(retention, now_ns, error) ||
	    !save_state(retention->store, &retention->state, error))
		return false;
	retention->inferred = false;
	retention->saved_ns = retention->stepped_ns;
	return true;
}

bool retention_maintain(Retention *retention, bool *more, GError **error)
{
	struct store_clock clock = read_clock(retention);
	/* Maintenance goes on even if this fails: on a full disk, it is what makes room. */
	bool checked_in = check_in(retention, clock.now_ns, error);

	return store_maintain_by(retention->store, &clock, more, checked_in ? error : NULL) &&
	       checked_in;
}

int64_t retention_hold_left_ns(const Retention *retention)
{
	return retention->hold_left_ns;
}
