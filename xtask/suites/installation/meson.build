project('greet', 'c', 'cpp', 'fortran')

foreach suffix, language : {'c': 'c', 'cpp': 'cpp', 'f90': 'fortran'}
  executable('greet-' + suffix, 'greet.' + suffix, dependencies: dependency('mpi', language: language))
endforeach
