#include <ringlet/train/launch/options.hpp>

namespace ringlet {

void LaunchOptions::add_flags(Flags& flags) {
  constexpr int kMostPerHost = 1024;
  flags.section("Device");
  flags.choice("--device", device, {"auto", "cpu", "cuda", "sim"},
               "auto is cuda when a GPU is visible, else cpu; sim runs the CUDA kernels on the CPU");
  flags.choice("--kernels", kernels, {"own", "vendor"},
               "Hand-written, or cuBLAS and cuDNN (Eigen on the CPU)");
  flags.choice("--precision", precision, {"fp32", "tf32", "bf16"}, "Of the operands of products on a GPU");
  flags.choice("--simd", simd, {"auto", "avx512", "avx2", "portable"}, "The CPU kernels' instruction set");
  flags.toggle("--sim-checks", sim_checks, "Have the simulator examine every load and store (slow)");
  flags.toggle("--share-gpu", share_gpu, "Let several ranks use one GPU");
  flags.number("--threads", threads, "Per rank (default: the usable cores over this host's ranks)",
               {1, kMostPerHost});

  flags.section("Ranks");
  flags.number("--nproc,--nproc-per-node", nproc, "Ranks to start here (default: one per GPU, or 2)",
               {1, kMostPerHost});
  flags.choice("--backend", backend, {"auto", "nccl", "shm", "gloo"},
               "auto is nccl on GPUs, else shm on one host and gloo on several");
  flags.number("--timeout", timeout, "Seconds to wait for another rank", {0.5, 1e6});
  flags.number("--nnodes", nnodes, "Hosts in the job; start the program on each", {1, kMostRanks});
  flags.number("--node-rank", node_rank, "This host's number, from 0", {0, kMostRanks - 1});
  flags.text("--master-addr", master_addr, "The host of rank 0 (default: MASTER_ADDR)");
  flags.number("--master-port", master_port, "Its port (default: MASTER_PORT, or 29500)", {1, 65535});
  flags.number("--local-rank", local_rank, "This rank's number on its host (default: LOCAL_RANK)",
               {-1, kMostRanks - 1});
  flags.text("--job-id", job_id, "Only ranks that give the same one can join");
}

}  // namespace ringlet
