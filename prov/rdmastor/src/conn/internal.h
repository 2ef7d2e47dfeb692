/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the files of this folder share, and the layers above do not need. */
#ifndef RS_CONN_INTERNAL_H
#define RS_CONN_INTERNAL_H

#include "conn/cm_data.h"
#include "conn/worker.h"

/* Every send and every READ that the local credits let be under way. */
static inline unsigned int rs_send_depth(const struct rs_options *options)
{
	return options->conn_sends + options->peer_credits;
}

static inline bool rs_conn_has_work(const struct rs_conn *conn)
{
	return conn->sends || conn->rdmas;
}

static inline bool rs_conn_is_raw(const struct rs_conn *conn)
{
	return conn->worker->kind == RS_EP_RAW;
}

#define rs_conn_name(conn) (rs_addr_format(&(conn)->peer->name).text)

static inline struct rs_conn *rs_conn_by_qp(const struct rs_worker *worker,
					    uint32_t number)
{
	struct rs_node *node = rs_table_find(&worker->by_qp, number, NULL);

	return node ? rs_container_of(node, struct rs_conn, by_qp) : NULL;
}

/* conn.c */
struct rs_conn *rs_conn_create(struct rs_worker *worker, struct rs_peer *peer);
void rs_conn_allow_time(struct rs_conn *conn);
int rs_conn_create_qp(struct rs_conn *conn);
/* Takes note of the other end, and makes the queue pair ready to receive. */
int rs_conn_meet(struct rs_conn *conn, const struct rs_cm_data *cm_data,
		 struct rs_read_depths depths);
struct rs_cm_params rs_conn_params(const struct rs_conn *conn, const void *data,
				   size_t len);
void rs_conn_set_deadline(struct rs_conn *conn, uint64_t deadline);
/* An attempt to connect has taken a step, and now waits in @state. */
void rs_conn_await(struct rs_conn *conn, enum rs_conn_state state);
void rs_conn_set_backlogged(struct rs_conn *conn, bool backlogged);
void rs_conn_open(struct rs_conn *conn);
void rs_conn_hear_goodbye(struct rs_conn *conn);
/* The next step in closing an open connection that has nothing left to do. */
void rs_conn_take_leave(struct rs_conn *conn);
/* Ends a connection whose closing has taken too long. */
void rs_conn_cut_short(struct rs_conn *conn);
/* These two poll the engine, so no callback and no poll may lead to them. */
void rs_conn_drop_link(struct rs_conn *conn);
void rs_conn_destroy(struct rs_conn *conn);

/* connect.c */
void rs_connect_event(struct rs_worker *worker,
		      const struct rs_cm_event *event);
void rs_connect_timeout(struct rs_conn *conn);
/* Logs why the handshake of @conn's peer, which @err refused, is not ours. */
void rs_explain_foreign(const struct rs_conn *conn,
			const struct rs_cm_data *cm_data, int err);
void rs_explain_no_room(const struct rs_conn *conn);

/* describe.c */
/* Builds the domain's snapshot. The caller holds the domain's lock alone. */
void rs_domain_dump(struct rs_domain *domain, uint64_t now);

/* engine.c */
void rs_explain_binding(const union rs_addr *name, int err);

/* Zeroed as a close begins. */
struct rs_linger {
	uint64_t deadline;
	size_t unfinished;
};

/* Whether no operation has ended for FI_RDMASTOR_LINGER. */
bool rs_linger_is_over(struct rs_linger *linger, const struct rs_worker *worker,
		       size_t unfinished);

/* socket.c */
void rs_socket_event(struct rs_conn *conn, const struct rs_cm_event *event);
void rs_socket_opened(struct rs_conn *conn);
void rs_socket_ended(struct rs_conn *conn);

/* liveness.c */
/* In nanoseconds. */
uint64_t rs_liveness_longest_ack_timeout(const struct rs_options *options);
void rs_liveness_check(struct rs_worker *worker, uint64_t now);
/* Whether its keepalive, or other work, is overdue. */
bool rs_liveness_is_silent(const struct rs_conn *conn);
/* Decides what the end of @conn says about its peer. */
void rs_liveness_judge(struct rs_conn *conn);

/* transmit.c */
/* Posts a keepalive, on a connection that has no send in flight. */
void rs_conn_probe(struct rs_conn *conn);
void rs_conn_retire_oldest(struct rs_conn *conn, int err);

/* progress.c */
void rs_worker_drain(struct rs_worker *worker);
void rs_worker_destroy_failed(struct rs_worker *worker);
void rs_worker_take_binds(struct rs_worker *worker);
void rs_worker_break(struct rs_worker *worker, const char *cause);

/* service.c */
uint64_t rs_service_run(void *domain, bool readable);
void rs_service_hurry(struct rs_worker *worker);

#endif
