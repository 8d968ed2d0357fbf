cmake_minimum_required(VERSION 3.20)
project(greet C CXX Fortran)
find_package(MPI 5.0 REQUIRED)

add_executable(greet-c greet.c)
target_link_libraries(greet-c MPI::MPI_C)
add_executable(greet-cpp greet.cpp)
target_link_libraries(greet-cpp MPI::MPI_CXX)
add_executable(greet-f90 greet.f90)
target_link_libraries(greet-f90 MPI::MPI_Fortran)

enable_testing()
add_test(NAME launch COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 $<TARGET_FILE:greet-c>)
set_tests_properties(launch PROPERTIES PASS_REGULAR_EXPRESSION "3 Muster")
