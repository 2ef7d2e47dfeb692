/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "conn/route.h"

#include <limits.h>

#include "base/log.h"
#include "base/os.h"
#include "conn/internal.h"
#include "conn/socket.h"

#define ROCE_SLOTS 256
#define ROCE_LIFETIME (1000 * RS_MSEC)
/* Events come in bursts, and to every node at once. */
#define SETTLE_TIME (100 * RS_MSEC)
/* rdma_cm would try a stale path for a minute. */
#define DOUBT_TIME (2000 * RS_MSEC)

struct rs_route_port {
	struct rs_list link;
	uint8_t number;
	bool is_infiniband;
	bool is_described;
	struct rs_sa_port description;
	struct rs_path_cache cache;
	struct rs_sa sa;
	struct rs_resolver resolver;
};

static struct rs_conn *conn_of(struct rs_path_request *request)
{
	return rs_container_of(request, struct rs_conn, route.request);
}

static int open_cache(const struct rs_options *options,
		      struct rs_route_port *port)
{
	uint64_t lifetime = options->path_lifetime * RS_MSEC;
	char name[PATH_MAX] = "";
	int err;

	if (!port->is_infiniband)
		return rs_path_cache_create(&port->cache, ROCE_SLOTS,
					    rs_min(lifetime, ROCE_LIFETIME));
	if (port->is_described) {
		err = rs_path_cache_share(&port->cache, options->path_dir,
					  &port->description, lifetime);
		if (!err)
			return 0;
		rs_path_cache_name(name, sizeof(name), options->path_dir,
				   &port->description);
		rs_warn("keeping paths to this process, as %s cannot be shared (%s): try \"rdmastor-path --flush\", or set FI_RDMASTOR_PATH_DIR\n",
			name, rs_path_cache_strerror(err));
	}
	return rs_path_cache_create(&port->cache, RS_SHARED_PATH_SLOTS,
				    lifetime);
}

static bool describe(const struct rs_worker *worker, struct rs_route_port *port)
{
	return !rs_sa_query_port(&port->description,
				 rs_device_name(&worker->domain->device),
				 port->number);
}

static struct rs_route_port *open_port(struct rs_worker *worker, uint8_t number)
{
	bool is_infiniband = rs_device_is_infiniband(&worker->domain->device,
						     number);
	struct rs_route_port *port = calloc(1, sizeof(*port));

	if (!port)
		return NULL;
	port->number = number;
	port->is_infiniband = is_infiniband;
	port->is_described = is_infiniband && describe(worker, port);
	port->resolver = (struct rs_resolver){ .cache = &port->cache,
					       .demand = &worker->routes.demand,
					       .stats = &worker->stats };
	if (rs_resolver_init(&port->resolver) ||
	    open_cache(worker->options, port)) {
		rs_resolver_destroy(&port->resolver);
		free(port);
		return NULL;
	}
	if (port->is_described && !rs_sa_open(&port->sa, &port->description))
		port->resolver.sa = &port->sa;
	else if (is_infiniband)
		rs_info("no access to umad: paths are asked for one by one, through rdma_cm\n");
	rs_list_append(&worker->routes.ports, &port->link);
	return port;
}

static struct rs_route_port *find_port(const struct rs_routes *routes,
				       uint32_t number)
{
	struct rs_route_port *port;

	rs_list_for_each(port, &routes->ports, struct rs_route_port, link)
		if (port->number == number)
			return port;
	return NULL;
}

void rs_routes_init(struct rs_routes *routes)
{
	rs_list_init(&routes->ports);
}

static void close_port(struct rs_route_port *port)
{
	rs_list_remove(&port->link);
	rs_resolver_destroy(&port->resolver);
	if (port->resolver.sa)
		rs_sa_close(&port->sa);
	rs_path_cache_close(&port->cache);
	free(port);
}

void rs_routes_destroy(struct rs_routes *routes)
{
	struct rs_route_port *port;

	rs_list_for_each_safe(port, &routes->ports, struct rs_route_port, link)
		close_port(port);
}

/* Counting the records would read all of a store, so its writes stand in. */
struct rs_snap_pool rs_routes_dump(const struct rs_routes *routes)
{
	struct rs_snap_pool pool = { 0 };
	const struct rs_route_port *port;

	rs_list_for_each(port, &routes->ports, struct rs_route_port, link) {
		pool.hits += port->resolver.hits;
		pool.misses += port->resolver.misses;
		pool.size += port->cache.slot_count;
		pool.used += rs_min(port->cache.segment->writes,
				    port->cache.slot_count);
	}
	return pool;
}

void rs_routes_port_changed(struct rs_worker *worker, uint32_t number)
{
	struct rs_route_port *port = find_port(&worker->routes, number);
	bool is_unused = !port;

	/* The records of other processes go too. */
	if (is_unused &&
	    rs_device_is_infiniband(&worker->domain->device, (uint8_t)number))
		port = open_port(worker, (uint8_t)number);
	if (!port)
		return;
	rs_path_cache_flush(&port->cache,
			    SETTLE_TIME + rs_random() % SETTLE_TIME);
	if (port->is_described && describe(worker, port))
		rs_path_cache_check(&port->cache, &port->description);
	/* It holds a descriptor, or if opened while down would never share. */
	if (is_unused)
		close_port(port);
}

void rs_route_expect(struct rs_conn *conn)
{
	union rs_addr host = conn->peer->name;

	rs_addr_set_port(&host, 0);
	rs_demand_note(&conn->worker->routes.demand, rs_addr_hash(&host));
	conn->route.since = rs_now();
}

int rs_route_begin(struct rs_conn *conn)
{
	const struct rs_socket *socket = conn->peer->socket;
	struct rs_path_key *key = &conn->route.request.entry.key;
	struct rs_worker *worker = conn->worker;
	struct rs_route_port *port = find_port(&worker->routes,
					       rs_cm_port(conn->id));

	if (!port)
		port = open_port(worker, rs_cm_port(conn->id));
	if (!port)
		return -ENOMEM;
	rs_cm_path_key(conn->id, key);
	key->tos = socket ? socket->tos : worker->tos;
	/*
	 * A policy may go by a server's port. A connectionless one's is by
	 * chance.
	 */
	key->service = socket ? rs_addr_port(&conn->peer->name) : 0;
	conn->route.port = port;
	/* An identifier that holds the application's port has no second try. */
	if (socket && socket->has_claim && port->is_infiniband)
		rs_route_blame(conn);
	return rs_resolver_submit(&port->resolver, &conn->route.request);
}

uint64_t rs_route_deadline(const struct rs_conn *conn)
{
	return conn->route.is_in_doubt ?
		       rs_min(conn->give_up_at, rs_now() + DOUBT_TIME) :
		       conn->give_up_at;
}

static void fail_attempt(struct rs_conn *conn, int err)
{
	const struct rs_cm_event failure = { .type = RS_CM_FAILED,
					     .owner = conn,
					     .err = err };

	rs_connect_event(conn->worker, &failure);
}

void rs_route_recheck(struct rs_conn *conn)
{
	struct rs_route *route = &conn->route;
	union rs_addr source;
	int err;

	rs_conn_set_deadline(conn, conn->give_up_at);
	rs_route_blame(conn);
	route->doubted = route->request.entry.record;
	rs_cm_local_addr(conn->id, &source);
	err = rs_cm_resolve_addr(&conn->worker->cm, &source, &conn->peer->name,
				 conn, &route->probe);
	if (err)
		fail_attempt(conn, err);
}

static void stop_asking(struct rs_route *route)
{
	if (route->port)
		rs_resolver_cancel(&route->port->resolver, &route->request);
	if (route->probe)
		rs_cm_destroy(route->probe);
	route->probe = NULL;
	route->has_turn = false;
}

/* Fails if the request went the wrong way. */
static int end_recheck(struct rs_route *route,
		       const struct ibv_path_record *record)
{
	stop_asking(route);
	if (!rs_path_equivalent(&route->doubted, record))
		return -ETIMEDOUT;
	route->is_in_doubt = false;
	return 0;
}

static int act_on_news(struct rs_conn *conn)
{
	struct rs_route *route = &conn->route;
	const struct rs_path_request *request = &route->request;
	uint8_t tos = (uint8_t)request->entry.key.tos;

	if (request->status == RS_PATH_ABSENT)
		return -EHOSTUNREACH;
	route->has_turn = request->status == RS_PATH_USE_CM;
	if (route->has_turn)
		return rs_cm_resolve_route(route->probe ? route->probe :
							  conn->id,
					   tos, request->timeout_msec);
	if (route->probe)
		return end_recheck(route, &request->entry.record);
	route->is_in_doubt = route->port->is_infiniband &&
			     request->entry.born < route->since;
	return rs_cm_set_path(conn->id, tos, &request->entry.record);
}

static uint64_t run_port(struct rs_route_port *port)
{
	uint64_t next = rs_resolver_progress(&port->resolver);
	struct rs_path_request *request;

	while ((request = rs_resolver_next(&port->resolver))) {
		struct rs_conn *conn = conn_of(request);
		/* One that has failed since it asked will soon be reaped. */
		int err = conn->state < RS_CONN_OPEN ? act_on_news(conn) : 0;

		if (err)
			fail_attempt(conn, err);
	}
	return next;
}

uint64_t rs_routes_run(struct rs_worker *worker)
{
	struct rs_route_port *port;
	uint64_t next = RS_NEVER;

	rs_list_for_each(port, &worker->routes.ports, struct rs_route_port,
			 link)
		next = rs_min(next, run_port(port));
	return next;
}

static bool ends_turn(const struct rs_route *route,
		      const struct rs_cm_event *event)
{
	return route->has_turn && (event->type == RS_CM_ROUTE_RESOLVED ||
				   event->type == RS_CM_ROUTE_FAILED);
}

/* Returns whether there is a @record. */
static bool report_turn(struct rs_route *route, const struct rs_cm_event *event,
			struct ibv_path_record *record)
{
	bool is_found = !event->err && rs_cm_path(event->id, record);

	route->has_turn = false;
	rs_resolver_cm_done(&route->port->resolver, &route->request, event->err,
			    is_found ? record : NULL);
	return is_found;
}

static int on_probe_event(struct rs_route *route,
			  const struct rs_cm_event *event)
{
	struct ibv_path_record record;

	if (ends_turn(route, event))
		return report_turn(route, event, &record) ?
			       end_recheck(route, &record) :
			       0;
	if (event->type != RS_CM_ADDR_RESOLVED)
		return event->err;
	rs_cm_path_key(route->probe, &route->request.entry.key);
	return rs_resolver_submit(&route->port->resolver, &route->request);
}

bool rs_route_take_event(struct rs_conn *conn, const struct rs_cm_event *event)
{
	struct rs_route *route = &conn->route;
	struct ibv_path_record record;

	if (route->probe && event->id == route->probe) {
		int err = on_probe_event(route, event);

		if (err)
			fail_attempt(conn, err);
		return true;
	}
	if (ends_turn(route, event)) {
		report_turn(route, event, &record);
		return event->err;
	}
	if (event->type == RS_CM_REPLY)
		stop_asking(route);
	/* A stale LID may lead to another port, which knows no such service. */
	if (event->type == RS_CM_REJECTED && event->is_consumer_reject)
		route->is_in_doubt = false;
	else if (event->err)
		rs_route_blame(conn);
	return false;
}

/*
 * One that is newer than the connection is left, so that retries make no storm.
 */
void rs_route_blame(struct rs_conn *conn)
{
	struct rs_route *route = &conn->route;

	if (route->port && (conn->opened || !route->request.entry.is_absent))
		rs_path_cache_drop(&route->port->cache,
				   &route->request.entry.key,
				   conn->opened ? rs_now() : route->since);
}

void rs_route_end(struct rs_conn *conn)
{
	struct rs_route *route = &conn->route;

	stop_asking(route);
	*route = (struct rs_route){ .since = route->since };
}
