# Match ten digits to ten; each edge is predicted from both its images (the thesis's BM(C)).
data:
  class_path: MNISTMatching
  init_args:
    concatenated: true
    setting: different
    noise: 200
