// The process groups. Making one is collective. Tensors are those of the process's backend.
#pragma once

#include <memory>

#include <ringlet/comm/team.hpp>
#include <ringlet/core/process_group.hpp>

namespace ringlet::comm {

// For a team of one rank.
std::shared_ptr<ProcessGroup> make_single_group(const Team& team);

// For ranks of one host. With `crowded` they outnumber its cores, and do not spin while they wait.
std::shared_ptr<ProcessGroup> make_shm_group(const Team& team, bool crowded);

std::shared_ptr<ProcessGroup> make_gloo_group(const Team& team);

// Sets NCCL's environment variables. It must come before the first group.
void configure_nccl(int rank, bool share_gpu, bool one_host);
// On the GPU that the backend has made current.
std::shared_ptr<ProcessGroup> make_nccl_group(const Team& team);

}  // namespace ringlet::comm
