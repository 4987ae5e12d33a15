#include "agent/control/rate.h"

#include "agent/perf/event.h"

/* 0 where the rate depends on the workload, which roster_tick() watches. */
static double rate_asked(const struct event *event, const TallyOrder *order)
{
	bool own = event->period || event->frequency_hz;
	uint64_t period = own ? event->period : order->period;
	const struct encoding *encoding = event_encoding(event, -1);

	if (period && encoding && event_is_clock(encoding->type, encoding->config[0]))
		return (double)NS_PER_S / (double)period;
	return (double)(own ? event->frequency_hz : order->frequency);
}

bool rate_check(const TallyOrder *order, uint64_t max_hz, unsigned *sampled_events, GError **error)
{
	g_autoptr(GArray) events = event_list_new();

	for (const char *const *list = tally_order_events(order); *list; list++)
		if (tally_order_samples(order) &&
		    !event_list_parse(events, *list, EVENT_SYSFS, error))
			return false;
	for (unsigned i = 0; i < events->len; i++) {
		const struct event *event = event_at(events, i);
		double rate_hz = rate_asked(event, order);

		if (rate_hz > (double)max_hz)
			return tally_fail(error, TALLY_ERROR_UNSUPPORTED,
					  "'%s' at %.0f Hz is past this host's max-rate of %s Hz",
					  event->name, rate_hz, tally_digits(max_hz).text);
	}
	*sampled_events = events->len;
	return true;
}
