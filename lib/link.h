/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A connection to a storage server, on a raw endpoint. Each request is one send
 * and gets one reply; the server moves the data with READs and WRITEs. Only
 * link.c calls libfabric, apart from the pools' own calls.
 *
 * The provider holds back the sends that the server's credits do not cover, so
 * a caller sends when it likes, and only passes each grant on.
 */
#ifndef LIB_LINK_H
#define LIB_LINK_H

#include <rdma/fi_ext_rdmastor.h>

#include "lib/error.h"

/* An NVMe command with 8 KiB in its capsule. */
#define LINK_MAX_REQUEST (8 * KIB + 64)
#define LINK_MAX_REPLY (4 * KIB)
#define LINK_GREETING_SIZE 32

/* The device that reaches a server. Its pools outlive the links. */
struct fabric {
	struct fi_info *info;
	struct fid_fabric *fid;
	struct fid_domain *domain;
	/* NULL unless it is open. */
	const struct fi_rdmastor_pool_ops *pools;
	/* A link has refused a key, so later ones invite no invalidation. */
	bool lacks_link_keys;
	/* The server's address in digits, and with its port for messages. */
	char host[64];
	char name[80];
};

/* Private data, padded with zeros. */
struct greeting {
	uint8_t bytes[LINK_GREETING_SIZE];
};

struct link_params {
	size_t max_requests;
	size_t reply_size;
	struct greeting greeting;
	/*
	 * The server is to invalidate the keys with its replies, if the device
	 * allows. These bits are then added to the greeting.
	 */
	bool wants_invalidation;
	struct greeting invitation;
};

struct link;

/*
 * It may wait for a name server, or for ARP. After a failure it is closed. Only
 * a tool may let the provider print, from now on, by clearing @is_quiet.
 */
int fabric_open(struct fabric *fabric, const struct address *address,
		bool is_quiet, struct error *error);
void fabric_close(struct fabric *fabric);

/* The calls below never wait, and return a negative FI_E* number. */

/* Starts to connect. Until it is closed, its descriptors are in @epoll_fd. */
int link_open(struct fabric *fabric, const struct link_params *params,
	      int epoll_fd, struct link **link);
/*
 * Gives -FI_EAGAIN until the server has answered. One request may then be sent.
 * A refusal has an @answer too.
 */
int link_connected(struct link *link, struct greeting *answer);
/* Afterwards the server can reach no memory through it. It may be NULL. */
void link_close(struct link *link);

/*
 * The pools' map(), for a key that dies with the link, and that the server may
 * invalidate. Gives -FI_EOPNOTSUPP if that is not to be had, or the server has
 * shown that it never does, and -FI_ENOTCONN if the link has just broken.
 */
int link_map(struct link *link, const struct fi_rdmastor_map_attr *attr,
	     struct fi_rdmastor_mapping **mapping);

/* With @has_more it waits for the next one, to share a doorbell. */
int link_send(struct link *link, const void *request, size_t len,
	      bool has_more);
/* The server now takes @count requests at once. */
int link_allow(struct link *link, uint32_t count);
/* Gives the length, or -FI_EAGAIN. @reply has room for reply_size bytes. */
ssize_t link_receive(struct link *link, void *reply);
/* True if its next event will wake epoll, and false if it has one already. */
bool link_arm(struct link *link);

#endif
