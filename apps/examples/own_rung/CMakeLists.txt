# A project with a rung of its own, against the installed Ringlet.
cmake_minimum_required(VERSION 3.22)
project(own_rung LANGUAGES CXX)

find_package(ringlet REQUIRED)
ringlet_kernel_bench(my_bench two_sums.cu)
