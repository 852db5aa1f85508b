// A perceptron's whole training step takes at most 14 launches and copies.
// RUN: python %S/adam_step.py > %t
// RUN: stepwell-opt %t -p lower-to-wat | grep -cE 'kernel.(launch|copy) ' | filecheck %s
// RUN: stepwell-opt %t -p lower-to-cuda | grep -cE 'kernel.(launch|copy) ' | filecheck %s

// CHECK: {{^([1-9]|1[0-4])$}}
