/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The step of every connect between its address and its request: getting a
 * route, through the path cache. It ends as rdma_resolve_route() does, with an
 * event.
 *
 * A request that is sent by a stale record is lost, and looks like one to a
 * slow peer. So it is left standing while the record is asked for again, and
 * only an answer that differs ends the attempt.
 *
 * RoCE has no administrator, and a route there is the host's own business. So
 * its records are neither shared nor kept for long; they only merge a burst.
 */
#ifndef RS_CONN_ROUTE_H
#define RS_CONN_ROUTE_H

#include "hw/cm.h"
#include "path/resolver.h"
#include "stat/records.h"

struct rs_conn;
struct rs_worker;

/* An engine's. */
struct rs_routes {
	/* For each port that a connect has left by. */
	struct rs_list ports;
	struct rs_demand demand;
};

/* A connection's. */
struct rs_route {
	struct rs_path_request request;
	/* Set once the present attempt has asked. */
	struct rs_route_port *port;
	bool has_turn;
	/* A record from before this time may be stale. */
	uint64_t since;
	/* The attempt goes by such a record. */
	bool is_in_doubt;
	/*
	 * While that is asked for again: an identifier to ask with, and the
	 * record.
	 */
	struct rdma_cm_id *probe;
	struct ibv_path_record doubted;
};

void rs_routes_init(struct rs_routes *routes);
void rs_routes_destroy(struct rs_routes *routes);
/* On the service thread. Returns when to run again. */
uint64_t rs_routes_run(struct rs_worker *worker);
void rs_routes_port_changed(struct rs_worker *worker, uint32_t port);
struct rs_snap_pool rs_routes_dump(const struct rs_routes *routes);

/* A connection is about to be made. */
void rs_route_expect(struct rs_conn *conn);
/* Its address has been resolved. */
int rs_route_begin(struct rs_conn *conn);
/* When to look at an attempt that has just taken a step. */
uint64_t rs_route_deadline(const struct rs_conn *conn);
/* That time has come, and it is too early to give up. */
void rs_route_recheck(struct rs_conn *conn);
/*
 * Sees each event of an attempt first. Returns whether that was all there is to
 * do.
 */
bool rs_route_take_event(struct rs_conn *conn, const struct rs_cm_event *event);
/* The link has failed in a way that a stale record would explain. */
void rs_route_blame(struct rs_conn *conn);
/* The link is being dropped. */
void rs_route_end(struct rs_conn *conn);

#endif
