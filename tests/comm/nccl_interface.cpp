// Ringlet's own declarations of NCCL must be those of nccl.h, type for type.
#include <nccl.h>

#include <type_traits>

#include <ringlet/comm/nccl/library.hpp>

namespace ringlet::comm::nccl::test {

static_assert(int{ncclSuccess} == static_cast<int>(Result::success));
static_assert(int{ncclInvalidUsage} == static_cast<int>(Result::invalid_usage));
static_assert(int{ncclInProgress} == static_cast<int>(Result::in_progress));
static_assert(int{ncclUint8} == static_cast<int>(Type::bytes));
static_assert(int{ncclFloat32} == static_cast<int>(Type::f32));
static_assert(int{ncclSum} == static_cast<int>(Op::sum));
static_assert(int{ncclMax} == static_cast<int>(Op::max));
static_assert(int{ncclMin} == static_cast<int>(Op::min));

// Our type for each of theirs.
Result ours(ncclResult_t*);
Result* ours(ncclResult_t**);
Type ours(ncclDataType_t*);
Op ours(ncclRedOp_t*);
UniqueId ours(ncclUniqueId*);
UniqueId* ours(ncclUniqueId**);
Library::Comm ours(ncclComm_t*);
Library::Comm* ours(ncclComm_t**);
Library::Stream ours(cudaStream_t*);
template <class T>
T ours(T*);

template <class T>
using Ours = decltype(ours(static_cast<T*>(nullptr)));

template <class Return, class... Arguments>
auto translated(Return (*)(Arguments...)) -> Ours<Return> (*)(Ours<Arguments>...);

#define SAME(member, function) \
  static_assert(std::is_same_v<decltype(Library::member), decltype(translated(function))>)

static_assert(sizeof(UniqueId) == sizeof(ncclUniqueId) && sizeof(Result) == sizeof(ncclResult_t));
SAME(get_unique_id, ncclGetUniqueId);
SAME(init_rank, ncclCommInitRank);
SAME(destroy, ncclCommDestroy);
SAME(get_async_error, ncclCommGetAsyncError);
SAME(get_error_string, ncclGetErrorString);
SAME(get_last_error, ncclGetLastError);
SAME(all_reduce, ncclAllReduce);
SAME(reduce, ncclReduce);
SAME(broadcast, ncclBroadcast);
SAME(all_gather, ncclAllGather);
SAME(reduce_scatter, ncclReduceScatter);
SAME(send, ncclSend);
SAME(receive, ncclRecv);
SAME(group_start, ncclGroupStart);
SAME(group_end, ncclGroupEnd);

}  // namespace ringlet::comm::nccl::test
