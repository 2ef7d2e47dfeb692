/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The step of every connect between its address and its REQ: getting a route,
 * through the path cache. It ends as rdma_resolve_route() does, with an event.
 *
 * A REQ that is sent by a stale PathRecord is lost, and looks like one to a
 * slow peer. So it is left standing while the record is asked for again, and
 * only an answer that differs ends the attempt.
 *
 * RoCE has no SA, and a route there is the host's own business. So its records
 * are neither shared nor kept for long; they only merge a burst of connects.
 */
#ifndef RS_RC_ROUTE_H
#define RS_RC_ROUTE_H

#include "core/transport.h"
#include "hw/cm.h"
#include "path/resolver.h"

struct rs_rc_conn;

/* Ends the present attempt. */
typedef void rs_route_error_fn(struct rs_rc_conn *conn, int err);

/* An iface's. */
struct rs_routes {
	struct rs_iface *iface;
	/* A path cache and a resolver for each port that a connect has used. */
	struct rs_list ports;
	struct rs_demand demand;
	/* Due when a resolver has work. */
	struct rs_timer timer;
	rs_route_error_fn *on_error;
};

/* A connection's. */
struct rs_route {
	struct rs_path_request request;
	/* Set once the present attempt has submitted the request. */
	struct rs_route_port *port;
	/* rdma_cm is asking on behalf of a resolver that has no umad. */
	bool cm_is_resolving;
	/* When connecting began. A record from before then may be stale. */
	uint64_t since;
	/* The attempt goes by such a record. */
	bool may_be_stale;
	/* While asking again: an identifier to ask with, and the old record. */
	struct rdma_cm_id *recheck_id;
	struct ibv_path_record rechecked;
};

void rs_routes_init(struct rs_routes *routes, struct rs_iface *iface,
		    rs_route_error_fn *on_error);
void rs_routes_destroy(struct rs_routes *routes);
void rs_routes_port_changed(struct rs_routes *routes, uint32_t number);
struct rs_snap_pool rs_routes_dump(const struct rs_routes *routes);

/* A connection is about to be made. */
void rs_route_expect(struct rs_rc_conn *conn);
/* Its address has been resolved. */
int rs_route_resolve(struct rs_rc_conn *conn);
/* When to look at an attempt that has just taken a step. */
uint64_t rs_route_deadline(const struct rs_rc_conn *conn);
/* That time has come, and it is too early to give up. */
void rs_route_recheck(struct rs_rc_conn *conn);
/* Sees each event of an attempt first. Returns whether it has dealt with it. */
bool rs_route_take_event(struct rs_rc_conn *conn,
			 const struct rs_cm_event *event);
/* The connection has failed in a way that a stale record would explain. */
void rs_route_invalidate(struct rs_rc_conn *conn);
/* The attempt is being dropped. */
void rs_route_end(struct rs_rc_conn *conn);

#endif
