/* One request: its messages, and the deadline that all its queries share. */
#pragma once

#include "collector/query/answer.h"
#include "querier.pb-c.h"
#include "tally/http/connect.h"

typedef struct Call {
	TallyRequest *request;
	const struct query_context *context;
	int64_t deadline_ns;
	TallyArena *in;
	TallyArena *out; /* has no cap, so check the size of a reply before making it */
} Call;

Call call_begin(TallyRequest *request, const struct query_context *context);
void call_clear(Call *call);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Call, call_clear)

void *call_read(const Call *call, const ProtobufCMessageDescriptor *type, GError **error);
/* Fails past the deadline, or if the call would hold more than a query may. */
bool call_check(const Call *call, size_t bytes, GError **error);
/* The answer's verdict goes into the headers. It may be NULL. */
bool call_reply(const Call *call, const void *message, const Answer *answer, GError **error);

/* Fails if the selector asks for anything. `what` is such as "a diff". */
bool call_refuse_stack_filter(const Querier__StackTraceSelector *selector, const char *what,
			      GError **error);

/* Milliseconds since 1970. With neither, it is the last hour. */
struct call_range {
	int64_t start_ms, end_ms;
};

/* The selection with that range and the call's deadline. */
Selection *call_select(const Call *call, struct selection_text text, struct call_range range,
		       GError **error);

/* Parts of the reply, which live as long as the call. */
#define CALL_NEW(call, type) tally_message_new(&querier__##type##__descriptor, (call)->out)
#define CALL_LIST(call, message, field, most)                                                      \
	((message)->field = tally_arena_alloc((call)->out, (most) * sizeof(*(message)->field)))
/* A copy that is UTF-8, as a `string` must be. */
char *call_text(const Call *call, const char *bytes);
Querier__LabelPair *call_label_pair(const Call *call, const char *name, const char *value);
