# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build --wait
services:
  embedding:
    build:
      args: { TORCH_BACKEND: cu132 }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]
