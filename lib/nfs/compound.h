/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The pieces of an NFS 4 COMPOUND (RFC 8881, RFC 7862), and their XDR. */
#ifndef LIB_NFS_COMPOUND_H
#define LIB_NFS_COMPOUND_H

#include "lib/nfs/coder.h"
#include "lib/nfs/nfs.h"

enum nfs4_op {
	OP_ACCESS = 3,
	OP_CLOSE = 4,
	OP_COMMIT = 5,
	OP_CREATE = 6,
	OP_GETATTR = 9,
	OP_GETFH = 10,
	OP_LINK = 11,
	OP_LOOKUP = 15,
	OP_OPEN = 18,
	OP_PUTFH = 22,
	OP_PUTROOTFH = 24,
	OP_READ = 25,
	OP_READDIR = 26,
	OP_READLINK = 27,
	OP_REMOVE = 28,
	OP_RENAME = 29,
	OP_SAVEFH = 32,
	OP_SETATTR = 34,
	OP_WRITE = 38,
	OP_EXCHANGE_ID = 42,
	OP_CREATE_SESSION = 43,
	OP_DESTROY_SESSION = 44,
	OP_SEQUENCE = 53,
	OP_DESTROY_CLIENTID = 57,
	OP_RECLAIM_COMPLETE = 58,
	OP_DEALLOCATE = 62,
	OP_SEEK = 69,
};

enum nfs4_status {
	NFS4_EXPIRED = 10011,
	NFS4_MINOR_VERS_MISMATCH = 10021,
	NFS4_STALE_CLIENTID = 10022,
	NFS4_STALE_STATEID = 10023,
	NFS4_BAD_STATEID = 10025,
	NFS4_ADMIN_REVOKED = 10047,
	NFS4_BADSESSION = 10052,
	NFS4_BADSLOT = 10053,
	NFS4_CONN_NOT_BOUND_TO_SESSION = 10055,
	NFS4_SEQ_MISORDERED = 10063,
	NFS4_RETRY_UNCACHED_REP = 10068,
	NFS4_SEQ_FALSE_RETRY = 10076,
	NFS4_BAD_HIGH_SLOT = 10077,
	NFS4_DEADSESSION = 10078,
};

enum nfs4_claim {
	CLAIM_NULL = 0,
	CLAIM_PREVIOUS = 1,
	CLAIM_FH = 4,
};

/* Their numbers are their bits in a mask. */
enum nfs4_attribute {
	FATTR_TYPE = 1,
	FATTR_SIZE = 4,
	FATTR_FSID = 8,
	FATTR_LEASE_TIME = 10,
	FATTR_RDATTR_ERROR = 11,
	FATTR_FILEHANDLE = 19,
	FATTR_FILEID = 20,
	FATTR_MAXREAD = 30,
	FATTR_MAXWRITE = 31,
	FATTR_MODE = 33,
	FATTR_NUMLINKS = 35,
	FATTR_OWNER = 36,
	FATTR_OWNER_GROUP = 37,
	FATTR_SPACE_USED = 45,
	FATTR_TIME_ACCESS = 47,
	FATTR_TIME_ACCESS_SET = 48,
	FATTR_TIME_MODIFY = 53,
	FATTR_TIME_MODIFY_SET = 54,
};

#define FATTR(name) (UINT64_C(1) << FATTR_##name)
/* What fills an nfs_node. */
#define NODE_ATTRIBUTES                                                 \
	(FATTR(TYPE) | FATTR(SIZE) | FATTR(FSID) | FATTR(FILEHANDLE) |  \
	 FATTR(FILEID) | FATTR(MODE) | FATTR(NUMLINKS) | FATTR(OWNER) | \
	 FATTR(OWNER_GROUP) | FATTR(SPACE_USED) | FATTR(TIME_ACCESS) |  \
	 FATTR(TIME_MODIFY))

/* What the server has left out is zero. */
struct attributes {
	struct nfs_node node;
	uint32_t lease_seconds;
	uint64_t max_read, max_write;
};

/* Without its sequence number, for which 0 means the latest. Zeros: anonymous.
 */
struct stateid {
	char other[12];
};

/* Takes the head of an operation's result, in a COMPOUND that has succeeded. */
void get_op(struct coder *in, enum nfs4_op op);
void put_fh(struct coder *out, const struct nfs_handle *handle);
/* The result of that. */
void get_fh_result(struct coder *in, const struct nfs_handle *handle);
void put_stateid(struct coder *out, const struct stateid *stateid);

void put_mask(struct coder *out, uint64_t mask);
void skip_mask(struct coder *in);
void get_attributes(struct coder *in, struct attributes *attributes);
void put_attributes(struct coder *out, const struct nfs_attr *attr,
		    unsigned int settings);

/* OPEN, up to whether it creates. @access is O_RDONLY or so. */
void put_open(struct coder *out, uint64_t owner, int access);
void get_open(struct coder *in, struct stateid *stateid);

#endif
