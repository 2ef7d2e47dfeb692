/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An NFS 4.1 session (RFC 8881, section 2.10).
 *
 * A call holds a slot from its first send to its reply. A resend has the same
 * slot and sequence number, so the server answers it from its cache, and does
 * not carry it out again.
 *
 * One recovery serves every trouble: a server that has restarted, state that
 * has expired, and a slot whose call was given up. New calls wait until no slot
 * is held. The client then starts afresh under its old name, which makes the
 * server drop what it had, once its last call has ended:
 *
 *   EXCHANGE_ID, CREATE_SESSION, an OPEN that reclaims each file,
 *   RECLAIM_COMPLETE, and a plain OPEN of each file that was not reclaimed.
 *
 * A reclaimed file can be used during the server's grace period. The client has
 * no locks or delegations, so nothing else is lost. It needs no back channel.
 */
#ifndef LIB_NFS_SESSION_H
#define LIB_NFS_SESSION_H

#include "lib/nfs/call.h"
#include "lib/nfs/compound.h"

/* How long a call that only tidies up is waited for. */
#define SESSION_PARTING_SECONDS 5

struct open_file {
	struct nfs_handle handle;
	/* O_RDONLY or so. */
	int access;
	/* Each has an open owner of its own, so that no two share a stateid. */
	uint64_t owner;
	struct stateid stateid;
	/* What recovery has yet to try. */
	bool needs_reclaim, needs_open;
	LIST_ENTRY(open_file) in_session;
};

struct slot {
	uint32_t sequence;
	bool is_held;
};

enum session_state {
	SESSION_LOST,
	SESSION_EXCHANGING,
	SESSION_CREATING,
	SESSION_RECLAIMING,
	SESSION_COMPLETING,
	SESSION_REOPENING,
	SESSION_READY,
};

struct session {
	bool is_used;
	enum session_state state;
	uint32_t minor_version;
	/* The name is this client's alone. The verifier is new in each
	 * recovery. */
	char name[128];
	uint64_t verifier, client_id;
	uint32_t create_sequence;
	char id[16];
	uint32_t max_message;

	struct slot slots[MAX_DEPTH];
	/* Granted, of those wanted in use by the server, and held. */
	uint32_t slot_count, slot_limit, slots_held;

	LIST_HEAD(, open_file) files;
	struct nfs_call recovery;
	/* A copy of the file that it opens, which may be closed meanwhile. */
	struct open_file reopened;

	struct nfs_call renewal;
	struct timer renewal_timer;
	double renewal_interval;
};

/* These lock the loop. */
void session_open(struct client *client);
void session_keep_lease(struct client *client, uint32_t lease_seconds);
void session_add_file(struct client *client, struct open_file *file);
bool session_has_version42(struct client *client);
uint32_t session_max_transfer(struct client *client);
/* nfs4.c. Opens the session, and waits for it. */
int nfs4_start(struct nfs *nfs);

/* The rest are called with it locked. */

/* Returns whether it is worth a CLOSE. */
bool session_remove_file(struct client *client, struct open_file *file);
void session_close(struct client *client);
/* After a disconnect, so as to reclaim in time if the server has restarted. */
void session_renew_soon(struct client *client);

/* Whether a slot is free. It starts a recovery that is due. */
bool session_may_start(struct client *client);
/* The COMPOUND's head, SEQUENCE and PUTFH. It takes a slot if the call has
 * none. */
void session_put_prefix(struct nfs_call *call, struct coder *out);
/* Their results. Returns @status, or NFS_LATER to have the call made again. */
int session_get_prefix(struct nfs_call *call, int status, struct coder *in);
/* For a call that ends. If it still holds a slot, that is of no further use. */
void session_abandon_slot(struct nfs_call *call);

/* recovery.c */
void recovery_start(struct client *client);

#endif
