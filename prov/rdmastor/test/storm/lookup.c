/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A connection's dealings with the resolver, as in conn/route.c. */
#include <errno.h>
#include <stdlib.h>

#include "model.h"

struct lookup {
	struct rs_path_request request;
	struct rs_list link;
	struct cm_query *cm_query;
};

/* A call of rdma_resolve_route(). */
struct cm_query {
	struct query query;
	struct process *process;
	struct lookup *lookup;
};

static struct ibv_path_record true_path(const struct lookup *lookup)
{
	const struct rs_path_key *key = &lookup->request.entry.key;

	return path_between(host_of(&key->sgid), host_of(&key->dgid));
}

static void end_lookup(struct lookup *lookup, bool has_path)
{
	count_lookup(has_path);
	rs_list_unlink(&lookup->link);
	free(lookup);
}

void lookup_begin(struct process *process, size_t host)
{
	struct lookup *lookup = allocate(sizeof(*lookup));

	lookup->request.entry.key = (struct rs_path_key){
		.sgid = process->port.gid,
		.dgid = gid_of(host),
		.pkey = process->port.pkey,
	};
	rs_list_append(&process->lookups, &lookup->link);
	insist(!rs_resolver_submit(&process->resolver, &lookup->request),
	       "out of memory");
}

static void end_turn(struct timer *timer)
{
	struct query *query = rs_container_of(timer, struct query, timer);
	struct cm_query *cm_query = rs_container_of(query, struct cm_query,
						    query);
	struct ibv_path_record record = true_path(cm_query->lookup);

	cm_query->lookup->cm_query = NULL;
	rs_resolver_cm_done(&cm_query->process->resolver,
			    &cm_query->lookup->request,
			    query->is_answered ? 0 : -ETIMEDOUT,
			    query->is_answered ? &record : NULL);
	if (query->is_answered)
		end_lookup(cm_query->lookup, true);
	timer_set(&cm_query->process->timer, rs_now());
	free(cm_query);
}

/* It wakes the service thread, but waits behind the events of addresses. */
static void raise_event(struct query *query)
{
	struct cm_query *cm_query = rs_container_of(query, struct cm_query,
						    query);

	timer_init(&query->timer, end_turn);
	timer_set(&query->timer, process_next_free(cm_query->process));
}

static void take_news(struct process *process, struct lookup *lookup)
{
	const struct rs_path_request *request = &lookup->request;

	if (request->status != RS_PATH_USE_CM) {
		end_lookup(lookup, request->status != RS_PATH_ABSENT &&
					   request->entry.record.dlid ==
						   true_path(lookup).dlid);
		return;
	}
	lookup->cm_query = allocate(sizeof(*lookup->cm_query));
	*lookup->cm_query = (struct cm_query){ .query.end = raise_event,
					       .process = process,
					       .lookup = lookup };
	query_route(&lookup->cm_query->query, request->timeout_msec);
}

uint64_t lookups_run(struct process *process)
{
	uint64_t next = rs_resolver_progress(&process->resolver);
	struct rs_path_request *request;

	while ((request = rs_resolver_next(&process->resolver)))
		take_news(process,
			  rs_container_of(request, struct lookup, request));
	return next;
}

void lookups_fail(struct process *process)
{
	struct lookup *lookup;

	rs_list_for_each_safe(lookup, &process->lookups, struct lookup, link) {
		rs_resolver_cancel(&process->resolver, &lookup->request);
		if (lookup->cm_query)
			timer_set(&lookup->cm_query->query.timer, RS_NEVER);
		free(lookup->cm_query);
		end_lookup(lookup, false);
	}
}
