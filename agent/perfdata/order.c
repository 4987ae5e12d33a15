#include "agent/perfdata/order.h"

#include "tally/base/units.h"

/* A file with no rounds, or huge ones, gives up its older half early. No sample is lost by that. */
#define MAX_HELD_BYTES (256 * MIB)
#define OVERHEAD_BYTES 32

struct held {
	uint64_t time_ns;
	struct perf_event_header *header;
};

struct Order {
	order_sink sink;
	void *context;
	GArray *held;
	size_t held_bytes;
	uint64_t newest_ns, settled_ns;
};

static void held_clear(gpointer data)
{
	g_free(((struct held *)data)->header);
}

Order *order_new(order_sink sink, void *context)
{
	Order *order = g_new(Order, 1);

	*order = (Order){ sink, context, g_array_new(false, false, sizeof(struct held)) };
	g_array_set_clear_func(order->held, held_clear);
	return order;
}

void order_free(Order *order)
{
	if (order)
		g_array_unref(order->held);
	g_free(order);
}

static int compare_times(gconstpointer left, gconstpointer right)
{
	const struct held *a = left, *b = right;

	return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

static void release(Order *order, uint64_t until_ns, size_t leave_bytes)
{
	size_t n = 0;

	g_array_sort(order->held, compare_times); /* stable */
	for (; n < order->held->len && order->held_bytes > leave_bytes; n++) {
		const struct held *held = &g_array_index(order->held, struct held, n);

		if (held->time_ns > until_ns)
			break;
		order->held_bytes -= held->header->size + OVERHEAD_BYTES;
		order->sink(order->context, held->header);
	}
	if (n)
		g_array_remove_range(order->held, 0, n);
}

void order_add(Order *order, const struct perf_event_header *header, uint64_t time_ns)
{
	struct held held = { time_ns, g_memdup2(header, header->size) };

	g_array_append_val(order->held, held);
	order->newest_ns = MAX(order->newest_ns, time_ns);
	order->held_bytes += header->size + OVERHEAD_BYTES;
	if (order->held_bytes > MAX_HELD_BYTES)
		release(order, UINT64_MAX, MAX_HELD_BYTES / 2);
}

void order_end_round(Order *order)
{
	release(order, order->settled_ns, 0);
	order->settled_ns = order->newest_ns;
}

void order_finish(Order *order)
{
	release(order, UINT64_MAX, 0);
}
